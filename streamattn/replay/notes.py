"""What was left out of a file or assumed about it. Nothing is dropped without a word."""

from collections import Counter

_SHOWN = 12


class Notes:
    """Counts things of a kind, and keeps the first of each as an example.

    >>> notes = Notes()
    >>> notes.count("Rows without a time", "row 9: 'Total'")
    >>> notes.count("Rows without a time", "row 10: 'Mean'")
    >>> notes.lines()
    ["Rows without a time: 2 (first: row 9: 'Total')."]
    """

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str | None] = {}

    def say(self, sentence: str) -> None:
        self._examples[sentence] = None

    def count(self, kind: str, example: str, times: int = 1) -> None:
        self._counts[kind] += times
        self._examples.setdefault(kind, example)

    def lines(self) -> list[str]:
        lines = [
            kind if example is None else f"{kind}: {self._counts[kind]:,} (first: {example})."
            for kind, example in self._examples.items()
        ]
        return (
            lines if len(lines) <= _SHOWN else [*lines[:_SHOWN], f"And {len(lines) - _SHOWN:,} more notes."]
        )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def brief(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
