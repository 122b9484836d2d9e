import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamattn.wire.values import AmbiguousNumber, read_text


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_every_float_is_read_back(number):
    assert read_text(repr(number)) == number


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("182,4", 182.4),
        ("0,125", 0.125),
        ("1234,567", 1234.567),
        ("+5", 5),
        (".5", 0.5),
        ("5.", 5),
        ("08", 8),
        ("\N{MINUS SIGN}2.4", -2.4),
        ("21.5\N{NO-BREAK SPACE}°C\r\n", 21.5),
        ("45%", 45),
        ("FALSE", "false"),
        ("not_home", "not_home"),
        ("Partly cloudy", "Partly cloudy"),
        ("Kühlen", "Kühlen"),
        ("運転中", "運転中"),
        ("चालू", "चालू"),
        ("E042", "E042"),
        ("1_single", "1_single"),
        *((gap, None) for gap in ["", " ", "NaN", "-inf", "None", "null", "Unknown", "N/A", "#N/A", "1e999"]),
    ],
)
def test_text_is_a_number_a_word_or_a_gap(text, value):
    assert read_text(text) == value


@pytest.mark.parametrize(
    "text",
    [
        *["1_000", "1,2,3", "1.234,5", "1.2 kW", "12abc", "0x1F", "\N{ARABIC-INDIC DIGIT ONE}"],
        *["2026-03-14", "10:20:00", "192.168.1.4", "v1.2.3", "a4c1387f", "AA:BB:CC:DD:EE:FF", "SN-0041772"],
        *["the pump is now running", "on\x1b[0m", "on\noff", "x" * 65, "9" * 5000],
    ],
)
def test_other_text_is_no_reading(text):
    with pytest.raises(ValueError):
        read_text(text)


def test_a_comma_that_could_be_either_mark_is_not_guessed():
    with pytest.raises(AmbiguousNumber, match=r"1\.234 or 1234"):
        read_text("1,234")
