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
    "channel|location|site|item|field|measure|measurement|parameter|signal)"
)
_ID = "(id|uuid|eui|mac|serial)"

is_time_heading = _one_of(
    r".*(?<!up)(?<!run)(?<!down)time(?!out).* .*(?<!up)date.* .*(zeit|datum|fecha|hora|heure|tijd|czas).* "
    r"(ts|t|tid|when|epoch|millis|seconds|elapsed)(_.*)? .*_(at|ts) last_(changed|updated)"
)
is_hour_heading = _one_of("hour hr stunde heure hora uur")
is_value_heading = _one_of(r"(var_|measure_)?value(_double)? val reading payload wert messwert valeur valor")
is_key_heading = _one_of(rf"(\w+_)?{_THING}(_?name|_?path)? (friendly_)?name key tags")
is_sensor_id_heading = _one_of(rf"(\w+_)?{_THING}_?{_ID}")
is_id_heading = _one_of(rf"(\w+_|{_THING})?{_ID}")
is_row_number_heading = _one_of(r"(unnamed_0|index|idx|row|no|nr|seq|record)?")
is_remark_heading = _one_of(
    r"(remark|comment|note|unit|annotation)s? (\w+_)?unit_of_measurement description quality validity "
    r"einheit bemerkung kommentar"
)
