"""The experiments behind reproduce_tpa.py, each for one seed. The tests run them at a small size."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from streamattn import TPA, stimuli
from streamattn.stimuli import BACKGROUND, BURST_TARGET, COLUMNS, NOVEL, TARGET, Show, raster


@dataclass(frozen=True)
class Size:
    train: int
    test: int


FULL = Size(train=150_000, test=10_000)  # the paper's
QUICK = Size(train=30_000, test=3_000)


@dataclass(frozen=True)
class Stimulus:
    train: Show
    test: Show
    target: int

    @property
    def others(self) -> list[int]:
        return sorted({sequence for sequence, _ in self.test.plays} - {self.target})


def burst(seed: int, size: Size) -> Stimulus:
    return Stimulus(
        stimuli.bursts(size.train, 2 * seed), stimuli.bursts(size.test, 2 * seed + 1), BURST_TARGET
    )


def frequent_feature(seed: int, size: Size) -> Stimulus:
    train = stimuli.frequent_feature(size.train, seed)
    return Stimulus(train, stimuli.frequent_feature(size.test, seed, take=1), TARGET)


def _stretches(gate: np.ndarray) -> list[tuple[slice, bool]]:
    edges = [0, *(np.flatnonzero(np.diff(gate)) + 1), len(gate)]
    return [(slice(start, end), bool(gate[start])) for start, end in pairwise(edges)]


def probe(tpa: TPA, show: Show, code=(), gate: np.ndarray | None = None) -> np.ndarray:
    """The error cells of a copy, with learning off, and feedback on while `gate` is (or always)."""
    tpa, errors = TPA.from_bytes(tpa.to_bytes()), []
    for steps, on in _stretches(np.ones(len(show.frames), bool) if gate is None else gate):
        errors += tpa.run(show.frames[steps], code if on else (), learn=False).errors
    return raster(errors)


def train_paper(stimulus: Stimulus, seed: int) -> tuple[TPA, list[int]]:
    """The paper's protocol: the target is taught from two thirds to five sixths of the way through."""
    tpa, code = TPA.paper(seed), stimuli.feedback_code(np.random.default_rng([seed, 2]))
    frames, gate = stimulus.train.frames, stimulus.train.running(stimulus.target)
    gate[: len(frames) * 2 // 3] = gate[len(frames) * 5 // 6 :] = False
    for steps, on in _stretches(gate):
        tpa.run(frames[steps], code if on else (), teach=on)
    return tpa, code


def attention_errors(tpa: TPA, code: list[int], stimulus: Stimulus) -> dict[str, float]:
    test, figures = stimulus.test, {}
    for feedback, errors in (
        ("off", probe(tpa, test)),
        ("constant", probe(tpa, test, code)),
        ("gated", probe(tpa, test, code, test.running(stimulus.target))),
    ):
        figures[f"others, {feedback}"] = test.sequence_error(errors, stimulus.others)
        figures[f"target, {feedback}"] = test.sequence_error(errors, [stimulus.target])
    return figures


def novel_show(seed: int, size: Size) -> Show:
    return stimuli.frequent_feature(size.test, seed, take=2, inserts=[NOVEL])


def surprise_errors(tpa: TPA, show: Show) -> dict[str, float]:
    errors = probe(tpa, show)
    trained = {
        column for sequence in (BACKGROUND, TARGET) for frame in show.sequences[sequence] for column in frame
    }
    return {
        "background": show.sequence_error(errors, [BACKGROUND]),
        "novel": show.sequence_error(errors, [NOVEL]),
        "novel, own columns": show.sequence_error(errors, [NOVEL], set(range(COLUMNS)) - trained),
    }


def train_default(show: Show, codes: dict[int, list[int]], seed: int, presentations: int) -> TPA:
    """Learn a show. From a third of the way through, teach each sequence in turn as it comes by."""
    tpa, done, earliest = TPA(COLUMNS, seed), 0, len(show.frames) // 3
    for sequence, code in codes.items():
        for _ in range(presentations):
            # A step passes between two presentations, or they would be one.
            start = next(start for start in show.starts(sequence) if start > max(done, earliest))
            tpa.run(show.frames[done:start])
            done = start + len(show.sequences[sequence])
            tpa.run(show.frames[start:done], code, teach=True)
    tpa.run(show.frames[done:])
    return tpa


def _held_on(tpa: TPA, show: Show, codes: dict[int, list[int]]) -> dict[str, float]:
    errors = probe(tpa, show, [axon for code in codes.values() for axon in code])
    others = {sequence for sequence, _ in show.plays} - set(codes)
    return {"attended": show.sequence_error(errors, codes), "leak": show.sequence_error(errors, others)}


def few_presentations(
    stimulus: Stimulus, seed: int, presentations: int, dropped: float = 0.0
) -> dict[str, float]:
    train, test = stimulus.train, stimulus.test
    if dropped:
        train, test = (
            stimuli.drop_bits(train, dropped, 2 * seed),
            stimuli.drop_bits(test, dropped, 2 * seed + 1),
        )
    codes = {stimulus.target: stimuli.feedback_code(np.random.default_rng([seed, 2]))}
    return _held_on(train_default(train, codes, seed, presentations), test, codes)


def many_codes(stimulus: Stimulus, seed: int) -> dict[str, float]:
    """Bind 32 of the bursts, from 3 presentations each. Hold each on alone, then 8 together."""
    rng = np.random.default_rng([seed, 3])
    codes = {sequence: stimuli.feedback_code(rng) for sequence in rng.permutation(64)[:32].tolist()}
    tpa = train_default(stimulus.train, codes, seed, presentations=3)
    alone = [_held_on(tpa, stimulus.test, {sequence: code}) for sequence, code in codes.items()]
    together = _held_on(tpa, stimulus.test, dict(list(codes.items())[:8]))
    return {
        "attended": float(np.mean([figures["attended"] for figures in alone])),
        "leak": float(np.mean([figures["leak"] for figures in alone])),
        "worst attended": min(figures["attended"] for figures in alone),
        "worst leak": max(figures["leak"] for figures in alone),
        "8 attended": together["attended"],
        "8 leak": together["leak"],
    }


def relearning(seed: int, noise_steps: int) -> dict[str, float]:
    """Learn a loop, sit through noise, then change half of the loop for good."""
    rng = np.random.default_rng([seed, 4])

    def random_frames(count: int) -> np.ndarray:
        return np.sort(rng.integers(COLUMNS - 5, size=(count, 6))) + np.arange(6)

    tpa, old, new = TPA(COLUMNS, seed), random_frames(20), random_frames(20)
    new[:10] = old[:10]
    tpa.run(np.tile(old, (50, 1)))
    for _ in range(noise_steps // 10_000):
        tpa.run(random_frames(10_000))
    kept = TPA.from_bytes(tpa.to_bytes()).run(old).surprise[1:].mean()

    to_learn = to_forget = 0
    for lap in range(1, 101):
        if tpa.run(new).surprise.any():
            to_learn = lap
        # The old turn stays unsurprising until its prediction has failed often enough.
        if not to_forget and TPA.from_bytes(tpa.to_bytes()).run(old[:11]).surprise[10] >= 0.5:
            to_forget = lap
    return {"kept": float(kept), "to learn": to_learn, "to forget": to_forget or float("inf")}
