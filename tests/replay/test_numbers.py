import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamattn.mistakes import UserError


@pytest.fixture(scope="module")
def values(read):
    def column(cells, separator=";", **flags):
        rows = [f'{1773480000 + step}{separator}"{cell}"' for step, cell in enumerate(cells)]
        return read("\n".join([f"time{separator}value", *rows]), **flags).column(1)["data"]

    return column


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "5,5"], [1234, 5.5]),
        (["1.234", "0.987"], [1.234, 0.987]),
        (["1,234", "1,234.5"], [1234, 1234.5]),
        (["1\N{NO-BREAK SPACE}234,5", "1'000", "1.234.567"], [1234.5, 1000, 1234567]),
        (["\N{MINUS SIGN}4,5", "1,5E+03", "\N{FULLWIDTH DIGIT FOUR}"], [-4.5, 1500, 4]),
        (["1.21 kW", "940 W", "0"], [1210, 940, 0]),
        (["1.21 kW", "0.9 kW"], [1.21, 0.9]),
        (["512 KiB", "1.5 MiB"], [524288, 1572864]),
        (["4 °C", "\N{EN DASH}5c", "6°", "7*", "8"], [4, -5, 6, 7, 8]),
        (["1.5 kWh", "2.5 KWH"], [1.5, 2.5]),
        (["500 mW", "2 MW"], [0.5, 2e6]),
        (["45%", "$1.50"], [45, 1.5]),
        (["1", "", "nan", "#DIV/0!", "1e999", "unavailable", "1_000", "2"], [1, 2]),
    ],
)
def test_spellings(values, cells, expected):
    assert values(cells) == expected


def test_a_late_cell_settles_the_decimal_mark(values):
    assert values(["1.234"] * 11_000 + ["999,5"])[0] == 1234


def test_doubt_is_refused_until_the_user_says(values):
    for cells, separator in ((["1.234", "12"], ";"), (["1,234", "12"], ","), (["1,234"], "\t")):
        with pytest.raises(UserError, match="--decimal point or --decimal comma"):
            values(cells, separator)
    assert values(["1.234"], decimal="comma") == values(["1,234"], decimal="point") == [1234]
    assert values(["1.234"], ",") == [1.234]


@pytest.mark.parametrize(
    "cells", [["40 s", "1.5 min"], ["940", "1.21 K"], ["5 m²", "1 km²"], ["1 Mb", "2 MB"], ["4 °C", "39 °F"]]
)
def test_units_without_a_common_scale_are_refused(values, cells):
    with pytest.raises(UserError, match="Export raw values"):
        values(cells)


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=6),
    st.integers(0, 4),
    st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", " ")]),
)
def test_a_separator_is_never_misread(values, counts, places, marks):
    numbers = [count / 10**places for count in counts]
    cells = [f"{n:,.{places}f}".translate({ord("."): marks[0], ord(","): marks[1]}) for n in numbers]
    try:
        assert values(cells) == numbers
    except UserError as error:
        assert "--decimal" in str(error)
        assert places in (0, 3)
