import gzip
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamattn.mistakes import UserError

EXPORTS = Path(__file__).parent / "exports"
T0 = 1773480000.0  # 2026-03-14 09:20 UTC
COLD = [4.1, 4.3, 4.2, 4.6, 4.4, 9.8, 4.5, 4.2, 4.1]
POWER = [74, 812, 940, 955, 1210, 1180, 76, 75, 0]
ROWS = ["2026-03-14 09:20,4.1", "2026-03-14 09:21,4.3", "2026-03-14 09:22,-0.5"]
CLEAN = {"data": [(T0, 4.1), (T0 + 60, 4.3), (T0 + 120, -0.5)]}


def table(*lines):
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("grafana_formatted", {"x/Kühlraum": COLD, "x/compressor": POWER}),
        (
            "grafana_raw",
            {'x/temp_celsius{job="mqtt", room="cold"}': COLD, 'x/power_watts{job="mqtt"}': POWER},
        ),
        ("grafana_excel_sep", {"x": COLD}),
        ("grafana_excel_utf16", {"x": COLD}),
        (
            "home_assistant_history",
            {
                "x/sensor.attic_temperature": [3.2166666666666663, 3.65, 4.1, 4.4, 5.0],
                "x/binary_sensor.garage_door": ["off", "on", "off"],
            },
        ),
        (
            "influxdb_annotated",
            {
                "x/chiller/A/pressure": [3.5, 3.55, 3.4],
                "x/chiller/B/pressure": [2.9, 2.95, 2.85, 2.9],
                "x/chiller/A/mode": ["auto", "manual"],
            },
        ),
    ],
)
def test_exports(read, name, expected):
    assert read(EXPORTS / f"{name}.csv", stream="x").column(1) == expected


def test_german_export_keeps_its_order_and_tells_the_repeated_hour_apart(read):
    streams = read(EXPORTS / "german_excel.csv", timezone="Europe/Berlin")
    values, times = streams.column(1), streams.column(0)["german_excel/Zählerstand [kWh]"]
    assert values["german_excel/Vorlauf [°C]"] == [54.2, 54.8, 55, 53.9, -127, 54.1, 54.6, 54.4]
    assert values["german_excel/Zählerstand [kWh]"][::9] == [12408.5, 12414.2]
    assert times == [1792882800 + 1800 * step for step in range(10)]


@pytest.mark.parametrize(
    "text",
    [
        table("timestamp,value", *ROWS),
        table(*ROWS),
        table("TIMESTAMP , VALUE ", *ROWS[::-1]),
        table("Moment,Température", *ROWS).replace("\n", "\r"),
        table("Report of 2026-03-15,", ",", "timestamp,value", ",°C", *ROWS, ",", "Total,7.9"),
        table("# Exported: 2026-03-15", "timestamp,value", ROWS[0], "  ", "timestamp,value", *ROWS[1:]),
        table(
            "Start,2026-03-14 09:20", "End,2026-03-14 09:22", "", "No.,Time,Temp", *(f"1,{r}" for r in ROWS)
        ),
        table("timestamp,value", *ROWS, "Exported on 2026-04-01, by Smith, J."),
        table(
            "timestamp,Weekday,Temp",
            *(row.replace(",", f",{day},") for row, day in zip(ROWS, "MTW", strict=True)),
        ),
        table("Details,Values", "timestamp,value", *ROWS),
        table(",timestamp,value", *(f"{n},{row}" for n, row in enumerate(ROWS))),
        table("timestamp,value,Remarks,", *(f"{row},checked," for row in ROWS)),
        table("timestamp,temp,site_state", *(f"{row},fine" for row in ROWS)),
        table("value,timestamp", *(",".join(row.split(",")[::-1]) for row in ROWS)),
        table("Date,Time,Temp", *(row.replace(" ", ",") for row in ROWS)),
        table("Date,Time,Temp", *(row.replace("2026-03-14 ", "46095,") for row in ROWS)),
        table(
            "year,month,day,hour,minute,t_air",
            "2026,3,14,9,20,4.1",
            "2026,3,14,9,21,4.3",
            "2026,3,14,9,22,-.5",
        ),
        table("timestamp;value", *(row.replace(",", ";").replace(".", ",") for row in ROWS)),
        table("timestamp|value", *(row.replace(",", "|") for row in ROWS)),
        table("time\tvalue", *(row.replace(",", "\t") for row in ROWS)).encode("utf-16"),
        table("time,Temp °C", *ROWS).encode("cp1252"),
    ],
)
def test_ordinary_variations_equal_the_clean_file(read, text):
    assert read(text) == CLEAN


def test_gzip(read):
    packed = gzip.compress(table("time,value", *ROWS).encode())
    assert read(packed, "data.CSV.gz") == CLEAN
    with pytest.raises(UserError, match="can't be unpacked"):
        read(packed[:-12], "data.csv.gz")


@pytest.mark.parametrize(
    ("header", "row", "names"),
    [
        ("time,room,temp,rh", "{same},{room},1.5,50", ["a/temp", "a/rh", "b/temp", "b/rh"]),
        ("time,room,value", "{own},{room},1.5", ["a", "b"]),
        ("Tag,Timestamp,Value,Quality", "{room},{own},1.5,Good", ["a", "b"]),
        ("time,sensor_id,temp", "{own},{number},1.5", ["data/0/temp", "data/1/temp"]),
        ("time,topic,payload", "{own},home/{room},1.5", ["home/a", "home/b"]),
        ("time,room,temp", "{own},{room},1.5", ["a/temp", "b/temp"]),
        ("Fridge 1,time,temp,Serial Number", "{count},{own},1.5,123", ["data"]),
        ("time,mode,temp", "{own},{room},1.5", ["data/mode", "data/temp"]),
        ("time,batch_id,entry_id,temp", "{own},{half},{step},1.5", ["data"]),
        ("time,pump #1,temp,temp", "{own},1,2,3", ["data/pump %231", "data/temp", "data/temp (2)"]),
    ],
)
def test_keys_are_told_from_signals(read, header, row, names):
    rows = [
        row.format(
            same=T0 + n // 2, own=T0 + n, room="ab"[n % 2], number=n % 2, half=n // 10, step=n, count=n + 1
        )
        for n in range(20)
    ]
    assert list(read(table(header, *rows))) == names


def test_a_key_is_found_although_its_first_group_is_long(read):
    rows = [f"{T0 + step},{room},{step}" for room in ("hall", "attic") for step in range(2_500)]
    assert {name: len(pairs) for name, pairs in read(table("time,room,temp", *rows)).items()} == {
        "hall/temp": 2_500,
        "attic/temp": 2_500,
    }


def test_a_key_written_once_holds_for_its_group(read):
    rows = [f"{'' if step else room},{T0 + step},{step}" for room in "ab" for step in range(3)]
    assert read(table("sensor,time,value", *rows)).column(1) == {"a": [0, 1, 2], "b": [0, 1, 2]}


def test_a_later_header_may_bring_other_columns(read):
    text = table(
        ",result,table,_time,_value,_field,_measurement",
        ",,0,2026-03-14T09:20:00Z,1,flow,pump",
        "",
        ",result,table,_start,_time,_value,_field,_measurement,site",
        ",,1,2026-01-01T00:00:00Z,2026-03-14T09:21:00Z,2,flow,pump,north",
    )
    assert read(text) == {"pump/flow": [(T0, 1)], "pump/north/flow": [(T0 + 60, 2)]}


@pytest.mark.parametrize("again", ["time,rh,temp", "TIME,RH,Temp", '\ufeff"time","rh","temp"'])
def test_joined_exports_may_order_and_spell_their_headings_differently(read, again):
    streams = read(table("time,temp,rh", f"{T0},4,50", f"{T0 + 1},5,51", again, f"{T0 + 2},52,6"))
    assert streams.column(1) == {"data/temp": [4, 5, 6], "data/rh": [50, 51, 52]}


def test_a_header_with_no_rows_may_have_more_columns_than_the_next(read):
    assert read(table("time,temp,rh", "time,temp", *ROWS)) == CLEAN


def test_a_cell_that_equals_the_times_heading_is_no_header(read):
    assert read(table("t,open", f"{T0},t", f"{T0 + 1},f")).column(1) == {"data": ["t", "f"]}


def test_the_tags_of_a_pivoted_influx_table_are_keys(read):
    text = table(
        "#group,false,false,false,true,true,false,false",
        ",result,table,_time,_measurement,line,mode,temp",
        ",,0,2026-03-14T09:20:00Z,oven,a,auto,180",
        ",,1,2026-03-14T09:21:00Z,oven,b,off,20",
    )
    assert read(text).column(1) == {
        "oven/a/mode": ["auto"],
        "oven/a/temp": [180],
        "oven/b/mode": ["off"],
        "oven/b/temp": [20],
    }


def test_keys_in_two_letter_cases_are_one_unless_they_share_a_time(read):
    typed = table("time,sensor,value", f"{T0},Fridge,4", f"{T0 + 1},fridge,5", f"{T0 + 2},Fridge,6")
    assert read(typed).column(1) == {"Fridge": [4, 5, 6]}
    meter = table("time,sensor,value", f"{T0},Va,230", f"{T0},VA,900")
    assert read(meter).column(1) == {"Va": [230], "VA": [900]}


def test_totals_are_left_out_of_a_table_without_times(read):
    streams = read(table("temp,rh", "4,50", "5,51", "Average:,50.5"))
    assert streams.column(1) == {"data/temp": [4, 5], "data/rh": [50, 51]}


def test_columns_map_to_live_names(read):
    choices = ['temp_celsius{job="mqtt", room="cold"}=plant/cold/temp']
    assert read(EXPORTS / "grafana_raw.csv", columns=choices).column(1) == {"plant/cold/temp": COLD}
    streams = read(EXPORTS / "home_assistant_history.csv", columns=["BINARY_sensor.garage_door=door"])
    assert list(streams) == ["door"]
    with pytest.raises(UserError, match="Did you mean 'compressor'"):
        read(EXPORTS / "grafana_formatted.csv", columns=["compresor=plant/power"])
    with pytest.raises(UserError, match="would both be the stream x"):
        read(EXPORTS / "grafana_formatted.csv", columns=["compressor=x", "Kühlraum=x"])


def test_a_stray_word_at_the_top_leaves_a_stream_of_numbers(read):
    streams = read(table("time,value", "2026-03-14 09:19,I/O Timeout", *ROWS))
    assert streams == CLEAN
    assert "'I/O Timeout'" in streams.notes


def test_state_words_take_their_commonest_case(read):
    rows = [f"{T0 + n},{word}" for n, word in enumerate(["on", "OFF", "ON", "unknown", "ON"])]
    assert read(table("time,state", *rows)).column(1) == {"data": ["ON", "OFF", "ON", "ON"]}


def test_rows_without_times_are_numbered(read):
    streams = read(table("value", "4.1", "4.3"))
    assert streams == {"data": [(0, 4.1), (1, 4.3)]}
    assert "one second apart" in streams.notes


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", {}, "it is empty"),
        ("time,value\n", {}, "no rows"),
        (table("time,value", "2026-03-14 09:20,4,1", "2026-03-14 09:21,4,3"), {}, "row 2 has 3 cells"),
        (table("time,value", '2026-03-14 09:19,"4', *ROWS), {}, "Check the quotes"),
        (table("time,value", "noon,1", "dusk,2"), {}, "'noon' in the column 'time'"),
        (table("Zeit;T", "14. Lenz 2026;1", "15. Lenz 2026;2"), {}, "row 2: '14. Lenz 2026'"),
        (table("time,value", *ROWS), {"time_column": "tme"}, "Did you mean 'time'"),
        (table("time,value", *ROWS), {"stream": "a/#"}, "can't"),
        (table("time,value", *ROWS), {"timezone": "Europe/Berln"}, "Did you mean 'Europe/Berlin'"),
        (table("time,value", *ROWS * 2_000).encode() + b"2026-03-14 09:23,\xfc\n", {}, "--encoding"),
        (table("Temp", "20,5", "21", "21,2"), {}, "20,5 could be one number or two"),
        (
            table(",".join(["Date", *(f"{hour:02}:00" for hour in range(24))]), "2026-03-14" + ",1.5" * 24),
            {},
            "a column for each time of day",
        ),
        (bytes(range(256)), {}, "isn't text"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_mistakes_name_their_cause(read, text, flags, message):
    with pytest.raises(UserError, match=message):
        read(text, **flags)


def test_spaces_may_separate_below_a_commented_header(read):
    streams = read(table("# time temp hum", f"{T0}  4.5 60", f"{T0 + 1}  4.6 61"), separator=" ")
    assert streams.column(1) == {"data/temp": [4.5, 4.6], "data/hum": [60, 61]}


def test_each_stream_is_played_oldest_first_across_chunks(read):
    steps = range(12_000)
    rows = [
        f"{T0 + (n if name == 'up' else 11_999 - n)},{name},{n}" for n in steps for name in ("up", "down")
    ]
    streams = read(table("time,sensor,value", *rows))
    assert streams["up"] == [(T0 + n, n) for n in steps]
    assert streams["down"] == [(T0 + n, 11_999 - n) for n in steps]


@settings(max_examples=150)
@given(
    st.lists(
        st.lists(
            st.sampled_from(
                [*'1,;"#\t-e', "", "time", "_time", "2026-03-14", "1/2/03", "9:20", "1.234", "2 kW", "on"]
            ),
            max_size=5,
        ),
        max_size=6,
    )
)
def test_any_text_is_read_or_refused_in_words(read, rows):
    try:
        streams = read(table(*map(",".join, rows)))
    except UserError as error:
        assert "data.csv: " in str(error)
    else:
        assert all(streams.values())


def test_a_repeated_row_is_played_and_counted(read):
    streams = read(table("time,value", ROWS[0], *ROWS))
    assert streams == {"data": [(T0, 4.1), *CLEAN["data"]]}
    assert "same time as the one before, which were played too: 1" in streams.notes
