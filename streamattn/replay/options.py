"""What a user may say about a file, and how its streams get their names."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from streamattn.mistakes import UserError, near_miss
from streamattn.wire.topics import escape

DateOrder = Literal["day-first", "month-first", "year-first"]
DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True)
class Options:
    """The command line's flags. Whatever is left out is worked out from the file."""

    stream: str | None = None
    columns: Sequence[str] = ()  # each is NAME or NAME=STREAM
    keys: Sequence[str] = ()
    time_column: str | None = None
    timezone: tzinfo = UTC
    dates: DateOrder | None = None
    decimal: DecimalMark | None = None
    separator: str | None = None
    encoding: str | None = None

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> Self:
        given = {field.name: flags[field.name] for field in fields(cls) if flags.get(field.name)}
        if "timezone" in given:
            given["timezone"] = _zone(given["timezone"])
        if given.get("separator") in ("tab", r"\t"):
            given["separator"] = "\t"
        if not re.fullmatch(r'[^"\r\n]', given.get("separator", ",")):
            raise UserError("--separator takes one character, as in --separator ';' or --separator tab.")
        try:
            "".encode(given.get("encoding", "utf-8"))
        except LookupError:
            raise UserError(f"There is no encoding {given['encoding']!r}. Try cp1252 or gb18030.") from None
        return cls(**given)

    def choice_for(self, *names: str) -> tuple[str, str] | None:
        """The --column that asks for one of these names, and the stream that it gives, if any.

        >>> Options(columns=['Power{job="a"}=plant/power']).choice_for('power{job="a"}')
        ('Power{job="a"}=plant/power', 'plant/power')
        """
        return next(filter(None, map(self._choices.get, map(folded, names))), None) if self.columns else None

    @cached_property
    def _choices(self) -> dict[str, tuple[str, str]]:
        # A heading may itself hold "=", so each one is tried as the divider.
        return {
            folded(choice[:cut]): (choice, choice[cut + 1 :].strip())
            for choice in reversed(self.columns)
            for cut in (len(choice), *(match.start() for match in re.finditer("=", choice)))
        }


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = near_miss(name, available_timezones()) or " Name one as in Europe/Berlin."
        raise UserError(f"There is no time zone {name!r}.{hint}") from None


def tidy(text: str) -> str:
    """One spelling for text that looks the same."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(text: str) -> str:
    return tidy(text).casefold()


def topic_safe(name: str) -> str:
    """Encode only what no topic can hold, so that a heading may spell a live stream's name.

    >>> topic_safe("plant/pump #2/flow.max")
    'plant/pump %232/flow.max'
    """
    return re.sub(r"[^%/.]+", lambda part: escape(part[0]), name)
