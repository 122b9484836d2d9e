"""Months by name, in the languages that write dates as 14. März 2026."""

import re
from collections import defaultdict
from functools import cache
from itertools import product

# Croatian is left out, as it gives Czech and Polish names to other months.
_LOCALES = "en de de_AT fr es it pt nl sv da nb fi pl cs ro tr ru uk"

DAY_MONTH_YEAR = re.compile(
    r"(?<!\d)(\d\d?)(?:\.|st|nd|rd|th|er)?(?: de)?[- /]([^\W\d_]{3,12})\.?(?: de)?[- /](\d\d(?:\d\d)?)"
)


def in_english(text: str) -> str:
    """
    >>> in_english("Samstag, 14. März 2026 um 00:00")
    '14 Mar 2026 00:00'
    """
    found = DAY_MONTH_YEAR.search(text)
    if not found or not (month := _months().get(found[2].casefold())):
        return text
    before = re.sub(r"^\D+", "", text[: found.start()])  # without the weekday
    after = re.sub(r"^\D+(?=\d\d?:)", " ", text[found.end() :])  # or the word for "at"
    return f"{before}{found[1]} {month} {found[3]}{after}"


@cache
def _months() -> dict[str, str]:
    from babel.dates import get_month_names  # Only such files pay for its tables.

    english, meanings = get_month_names("abbreviated", locale="en"), defaultdict[str, set[str]](set)
    for locale, width in product(_LOCALES.split(), ("wide", "abbreviated")):
        for number, name in get_month_names(width, locale=locale).items():  # type: ignore[arg-type]
            meanings[name.casefold().rstrip(".")].add(english[number])
    # Windows shortens März in its own way.
    return {name: min(months) for name, months in meanings.items() if len(months) == 1} | {"mrz": "Mar"}
