PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/has-vision
	$(BIN)/streamattn demo $(ARGS)

test: .venv/has-dev
	$(BIN)/python -c 'from streamattn.pipeline.warm_up import warm_up; warm_up()'
	$(BIN)/pytest -n 3 -rs $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-dev .venv/has-bench
	$(BIN)/python scripts/bench_speed.py $(ARGS)

.venv/has-%: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
