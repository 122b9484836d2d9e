"""Progress on standard error: a bar on a terminal, and elsewhere a line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

_LINE_SECONDS = 10


@contextmanager
def progress(verb: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function that adds to the work done."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(verb, total=total)
            yield lambda amount: bar.advance(task, amount)
        return

    done, due = 0, time.monotonic() + _LINE_SECONDS

    def advance(amount: int) -> None:
        nonlocal done, due
        done += amount
        if time.monotonic() >= due:
            due = time.monotonic() + _LINE_SECONDS
            print(f"{verb}: {done:,} of {total:,}", file=sys.stderr)

    yield advance


def compile_notice() -> AbstractContextManager[None]:
    from streamattn.pipeline.compiling import on_first_compile  # `publish` has no need of numba.

    return on_first_compile(
        lambda: print("Compiling for this machine, which happens once...", file=sys.stderr)
    )
