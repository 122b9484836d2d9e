"""Mistakes that a user can put right, and the wording that messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec

_EXTRAS = {"vision": "PIL", "plot": "matplotlib", "cluster": "nats"}


class UserError(Exception):
    """One line that names the cause and the fix. The command line prints it with no traceback."""


def require_extra(extra: str, purpose: str) -> None:
    if find_spec(_EXTRAS[extra]) is None:
        raise UserError(
            f"{purpose} needs the '{extra}' extra. In the streamattn folder, run: pip install '.[{extra}]'"
        )


def near_miss(word: str, known: Iterable[str]) -> str:
    """A hint to append to an error, or nothing.

    >>> near_miss("brokr", ["broker", "state"])
    " Did you mean 'broker'?"
    """
    matches = get_close_matches(word, list(known), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def printable(text: str) -> str:
    r"""Users' text with control characters spelt out, so that it can't drive a terminal.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def duration(seconds: float) -> str:
    """
    >>> duration(0.25), duration(1050), duration(3 * 86_400)
    ('0.25 s', '17.5 min', '3 days')
    """
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.3g} s"
