"""Says in a sentence why an incident opened."""

from streamattn.detect import signals, stepping
from streamattn.detect.envelopes import DOWN, UP
from streamattn.detect.records import Record
from streamattn.events import Cause

RESOLVED = "back to normal, or the change has lasted and is the new normal"


def explain(state: Record, value: float | str, expected: float | str) -> tuple[Cause, str]:
    """The cause and summary of the incident that the last reading opened."""
    rule, model, settings = state.incident.rule, state.signal, state.settings
    series, low, high = model.views[signals.READING], state.incident.low, state.incident.high
    # Enough digits to tell the ends of the range apart, however large the offset.
    digits = next((n for n in range(4, 16) if abs(high) <= 10 ** (n - 3) * (high - low)), 8)

    def show(reading: float | str) -> str:
        if isinstance(reading, str):
            return repr(reading)
        whole = len(f"{abs(reading):.0f}")  # so that only a huge number gets an exponent
        return f"{reading:,.{max(digits, whole) if whole <= 12 else digits}g}"

    if rule == stepping.LIMIT:
        side, limit = ("above", settings.high) if float(value) > settings.high else ("below", settings.low)
        while digits < 17 and (show(value) == show(limit) or float(f"{limit:.{digits}g}") != limit):
            digits += 1
        return "range", f"{show(value)} is {side} the limit of {show(limit)}"
    if rule == stepping.STUCK:
        run, longest = state.flatline.run, state.flatline.longest
        return "stuck", f"it has read {show(value)} {run:,} times in a row; usually {longest:,} at most"
    if rule == stepping.NEW_WORD:
        return "pattern", f"the state {show(value)} has never been seen before"

    subject = show(value)
    if state.counter.counting:
        subject, expected = f"a rise of {show(series)}", model.expected
    if rule == stepping.ORDER:
        return "pattern", f"{subject} is out of order: after these steps, {show(expected)} usually comes next"
    usual = f"the usual range of {show(low)} to {show(high)}" if low < high else f"the usual {show(low)}"
    if not state.words and not low <= series <= high:
        far = rule == signals.READING or max(series - high, low - series) > (high - low) / 4
        if far or rule <= signals.SLOW:
            early = " (still warming up)" if model.age <= signals.WARMUP else ""
            return "range", f"{subject} is {'above' if series > high else 'below'} {usual}{early}"
    if rule >= signals.RESIDUAL:
        cycle = f"its cycle of {model.cycle.period:,} readings"
        return "pattern", f"{subject} breaks {cycle}: {show(expected)} was expected at this point"
    if rule == signals.JUMP:
        return "pattern", f"it jumped to {subject} from about {show(expected)}, further than it usually does"
    side = {UP: "high", DOWN: "low"}[model.way]
    return "pattern", f"its recent readings are unusually {side}, taken together; the latest is {subject}"
