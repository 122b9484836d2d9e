"""What a column's heading suggests that it holds."""

import re
from collections.abc import Callable


def plain(heading: str) -> str:
    """
    >>> plain("Sensor ID"), plain("createdAt"), plain("_value")
    ('sensor_id', 'created_at', 'value')
    """
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading)).strip("_").lower()


def _one_of(patterns: str) -> Callable[[str], bool]:
    """Each pattern, up to a space, is a whole heading as `plain` spells it."""
    either = re.compile("|".join(patterns.split()))
    return lambda heading: either.fullmatch(plain(heading)) is not None


_THING = (
    "(entity|sensor|device|machine|station|node|host|meter|asset|tag|metric|series|stream|topic|var|variable|"
    "channel|location|site|item|field|measure|measurement|parameter|signal|room|probe|logger)"
)
_ID = "(id|uuid|eui|mac|serial|serial_number|serial_no)"

is_time_heading = _one_of(
    r".*(?<!up)(?<!run)(?<!down)time(?!out).* .*(?<!up)date.* .*(zeit|datum|fecha|hora|heure|tijd|czas).* "
    r"(ts|t|tid|when|epoch|millis|seconds|elapsed)(_.*)? .*_(at|ts) last_(changed|updated)"
)
is_date_heading = _one_of(r"(\w+_)?(date|datum|fecha)(_(utc|gmt|local|ddmmyy|yymmdd|mmddyy))?")
is_day_of_year_heading = _one_of("doy yday jday day_?of_?year julian_?(day|date)")
_HOUR = "(hour|hr|hh|stunde|heure|hora|uur)"
# Stricter, since a number beside a date is a reading if it is called cycle_time.
is_clock_heading = _one_of(
    rf"((local|utc|gmt|lst|gps|start|obs|log|sample|reading)_?)?(time|hhmm(ss)?|(uhr)?zeit|tijd|tid|{_HOUR})"
    r"(_(local|utc|gmt|lst|of_day|24h|hh_?mm(_?ss)?))?"
)
CALENDAR = [
    _one_of(names)
    for names in (
        "year yr yyyy jahr",
        "month mo monat",
        "day dy tag",
        _HOUR,
        "minute min mn",
        "second sec sekunde",
    )
]
is_calendar_heading = _one_of("year month week day weekday day_of_week jahr monat wochentag")
is_total_heading = _one_of(
    r"((sub|grand)_?)?(totals?|sum|average|avg|mean|median|min(imum)?|max(imum)?|count|summe|gesamt|mittelwert)"
)
is_value_heading = _one_of(r"(var_|measure_)?value(_double)? val reading payload wert messwert valeur valor")
is_key_heading = _one_of(rf"(\w+_)?{_THING}(_?name|_?path)? (friendly_)?name key tags")
is_sensor_id_heading = _one_of(rf"(\w+_)?{_THING}_?{_ID}")
is_id_heading = _one_of(rf"(\w+_|{_THING})?{_ID}")
is_row_number_heading = _one_of(r"(unnamed_0|index|idx|row|no|nr|seq|record)?")
is_remark_heading = _one_of(
    r"(remark|comment|note|unit|annotation)s? (\w+_)?unit_of_measurement description quality validity "
    r"einheit bemerkung kommentar"
)
