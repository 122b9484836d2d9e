from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamattn.mistakes import UserError
from streamattn.replay.options import Options
from streamattn.replay.times import Clock

T0 = 1773480000.0  # 2026-03-14 09:20 UTC


def times(cells, heading="time", **flags):
    return Clock(heading, cells, lambda: cells, Options.from_flags(flags)).read(cells)


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14T09:20:00Z",
        "2026-03-14T14:50:00+05:30",
        "2026-03-14 10:20:00 +0100 CET",
        "2026-03-14 09:20:00 UTC",
        "2026/3/14 9:20",
        "14.03.2026 09:20",
        "14/03/2026 09.20.00",
        "3/14/26 9:20 AM",
        "14.3.2026 9.20",
        "14th March 2026 09:20",
        "14-Mar-26 09:20:00",
        "Samstag, 14. März 2026 um 09:20 Uhr",
        "14. Mrz 26 09:20",
        "sam. 14 mars 2026 à 09:20",
        "14 de marzo de 2026, 9:20",
        "14. maaliskuuta 2026 9.20",
        "09:20 14-MRT-2026",
        "Sat, 14 Mar 2026 04:20:00 -0500",
        "Mar 14, 2026 @ 09:20:00.000",
        "Sat Mar 14 2026 10:20:00 GMT+0100 (Central European Standard Time)",
        "Mar 14, 2026 9:20\N{NARROW NO-BREAK SPACE}AM",
        "14/03/2026 9:20 a.\N{NO-BREAK SPACE}m.",
        "14/03/2026 09h20",
        "Sat Mar 14 09:20:00 2026",
        "2026年3月14日 9:20",
        "20260314092000",
        "1773480000",
        "1773480000000",
        "1773480000000000000",
        "639090768000000000",
        "46095.3888888889",
    ],
)
def test_spellings(text):
    assert times([text]) == [T0]


def test_a_month_is_known_by_its_whole_name():
    assert times(["14. marraskuuta 2026"]) == times(["2026-11-14"])


def test_noon_midnight_and_fractions():
    cells = ["3/14/2026 12:00 AM", "3/14/2026 12:00 PM", "3/14/2026 11:59:59.25 p.m.", "3/14/2026 9:61"]
    assert times(cells) == [T0 - 33_600, T0 + 9_600, T0 + 52_799.25, None]


def test_a_heading_gives_the_unit_of_elapsed_time():
    assert times(["30000", "30500"], "millis") == [30, 30.5]
    assert times(["0", "2"], "Time (min)") == [0, 120]


def test_the_zone_applies_only_to_times_without_one():
    assert times(["2026-03-14 10:20", "2026-03-14 09:20Z"], timezone="Europe/Berlin") == [T0, T0]
    with pytest.raises(UserError, match="--timezone"):
        times(["2026-03-14 10:20 IST"])


def test_any_space_may_come_before_am():
    assert times(["3/14/2026 12:00\N{NARROW NO-BREAK SPACE}AM"]) == [T0 - 33_600]


@pytest.mark.parametrize(
    ("heading", "clock"),
    [("Time (UTC+01:00)", "10:20"), ('"Date Time, GMT-03:30"', "05:50"), ("GMT+2", "11:20")],
)
def test_a_heading_gives_the_zone_unless_the_flag_does(read, heading, clock):
    assert read(f"{heading},temp\n2026-03-14 {clock},4\n") == {"data": [(T0, 4)]}
    assert read(f"{heading},temp\n2026-03-14 09:20,4\n", timezone="UTC") == {"data": [(T0, 4)]}


@pytest.mark.parametrize(
    ("heading", "spelling"),
    [
        ("Date,Time,AM/PM", "{0:%m/%d/%Y,%I:%M,%p}"),
        ("Date,Time", "{0:%m/%d/%Y,%I:%M} {half}"),
        ("Date,Hour", "{0:%d.%m.%Y},{0.hour}"),
        ("Date,Time", "{0:%Y-%m-%d},{0.hour}"),
        ("Date,Time", "{0:%m/%d/%Y,%I%p}"),
        ("Datum,Zeit", "{0:%d.%m.%Y,%H} Uhr"),
        ("Jahr,Monat,Tag,Stunde", "{0:%Y,%m,%d,%H}"),
        ("MESS_DATUM", "{0:%Y%m%d%H}"),
        ("Date,Time", "{0:%Y-%m-%d,%H:%M}-{1:%H:%M}"),
        ("MTU", "{0:%d.%m.%Y %H:%M} - {1:%d.%m.%Y %H:%M}"),
        ("Time", "{2:%Y-%m-%d %H:%M}-05:00"),
    ],
)
def test_every_hour_of_a_day(read, heading, spelling):
    hours = [datetime(2026, 3, 14, tzinfo=UTC) + timedelta(hours=n) for n in range(30)]
    rows = [
        spelling.format(at, at + timedelta(hours=1), at - timedelta(hours=5), half="ap"[at.hour // 12])
        for at in hours
    ]
    text = f"{heading},load\n" + "".join(f"{row},4.5\n" for row in rows)
    assert read(text) == {"data": [(at.timestamp(), 4.5) for at in hours]}


@pytest.mark.parametrize(
    ("heading", "spelling"),
    [
        ("date,time", "{0:%Y-%m-%d,%H%M}"),
        ("date,time", "{0:%Y-%m-%d},{hhmm}"),
        ("date,time", "{0:%Y-%m-%d},{hhmm}00"),
        ("LST_DATE,LST_TIME", "{0:%Y%m%d,%H%M%S}"),
        ("Datum,Uhrzeit", "{0:%d.%m.%Y,%H.%M}"),
        ("date,time", "{0:%Y-%m-%d},{share:.6f}"),
        ("year,month,day,time", "{0:%Y,%m,%d,%H:%M}"),
        ("year,month,day,time", "{0.year},{0.month},{0.day},{hhmm}"),
        ("year,month,day,hour,min,sec", "{0:%Y,%m,%d,%H,%M,%S}"),
        ("Date,Time,AM/PM", "{0:%Y-%m-%d,%I%M,%p}"),
        ("date,hour,minute", "{0:%Y-%m-%d},{0.hour},{0.minute}"),
        ("Date,Time", "{0:%Y-%m-%d} 00:00:00,{0:%H:%M}"),
        ("Date,Time", "{0:%Y-%m-%d},1899-12-30 {0:%H:%M:%S}"),
        ("Date,Time", "{once},{0:%H:%M}"),
        ("date,time", "{0:%d%m%y,%H%M%S}"),
        ("utc_date,utc_time", "{0:%y%m%d,%H:%M:%S}"),
        ("Date,Time", "{0.month}{0:%d%y},{hhmm}"),
        ("year,month,day,hour,minute", "{0.year}.0,{0.month}.0,{0.day}.0,{0.hour}.0,{0.minute}.0"),
        ("date,time", '"{0:%y%m%d}.0","{hhmm:,}"'),
        ("date,time", '"20,260,3{0:%d}",{share:.6f}'),
        ("year,doy,hhmm", "{0:%Y,%j},{hhmm}"),
        ("Year,Day,Hour,Minute", "{0:%Y,%j,%H,%M}"),
        ("Year,Julian Day,Time", "{0:%Y,%j,%H:%M}"),
    ],
)
def test_a_time_of_day_beside_a_date(read, heading, spelling):
    moments = [datetime(2026, 3, 14, tzinfo=UTC) + timedelta(minutes=5 * n) for n in range(600)]
    rows = [
        spelling.format(
            at,
            hhmm=100 * at.hour + at.minute,
            share=(60 * at.hour + at.minute) / 1_440,
            once="" if at.hour or at.minute else at.date(),
        )
        for at in moments
    ]
    text = f"{heading},load\n" + "".join(f"{row},4.5\n" for row in rows)
    assert read(text) == {"data": [(at.timestamp(), 4.5) for at in moments]}


def test_a_number_beside_a_date_is_a_time_only_by_its_heading(read):
    rows = "".join(f"2026-03-14,{minute},4.5\n" for minute in range(0, 1_440, 15))
    assert list(read(f"date,cycle_time,load\n{rows}")) == ["data/cycle_time", "data/load"]
    with pytest.raises(UserError, match="'time', with '720', can't be read as times of day"):
        read(f"date,time,load\n{rows}")
    assert read("date,HR\n2026-03-14,61\n2026-03-15,72\n").column(1) == {"data": [61, 72]}


@pytest.mark.parametrize(("heading", "spelling"), [("date", "2026-03-{}"), ("year,month,day", "2026,3,{}")])
def test_a_row_a_day_takes_no_time_from_its_other_columns(read, heading, spelling):
    text = f"{heading},sunrise,temp\n{spelling.format(14)},06:31,4\n{spelling.format(15)},,5\n"
    assert read(text) == {"data": [(T0 - 33_600, 4), (T0 + 52_800, 5)]}


def test_a_days_total_is_no_reading_at_midnight(read):
    assert read("Date,Time,kWh\n2026-03-14,09:20,4\n,09:21,5\n2026-03-14,,9\n") == {
        "data": [(T0, 4), (T0 + 60, 5)]
    }


@pytest.mark.parametrize("direction", [1, -1])
def test_times_without_a_date_go_on_past_midnight(read, direction):
    hours = range(20, 80)
    streams = read("time,temp\n" + "".join(f"{hour % 24}:00,{hour}\n" for hour in hours[::direction]))
    assert streams == {"data": [(3_600 * hour, hour) for hour in hours]}
    assert "no date" in streams.notes


@pytest.mark.parametrize("spelling", ["{:04}", "{}", "{:04}00"])
@pytest.mark.parametrize("step", [1, 10, 60])
def test_figures_without_a_date_are_times_of_day_if_they_step_as_a_clock_does(read, spelling, step):
    minutes = range(1_320, 1_320 + 200 * step, step)
    rows = "".join(f"{spelling.format(at // 60 % 24 * 100 + at % 60)},4.5\n" for at in minutes)
    assert read(f"time,load\n{rows}") == {"data": [(60 * at, 4.5) for at in minutes]}


@pytest.mark.parametrize("counts", [range(50), range(0, 2_400, 100), range(0, 900, 10), [0, 15, 45, 115]])
def test_a_count_of_seconds_is_no_time_of_day(read, counts):
    rows = "".join(f"{count},4.5\n" for count in counts)
    assert read(f"time,load\n{rows}").column(0) == {"data": list(counts)}


def test_a_packed_date_that_is_in_doubt_is_refused(read):
    text = "date,time,load\n140326,092000,4\n140326,092100,5\n"
    with pytest.raises(UserError, match="--dates day-first or --dates year-first"):
        read(text)
    assert read(text, dates="day-first") == {"data": [(T0, 4), (T0 + 60, 5)]}
    with pytest.raises(UserError, match="202603 in the column 'date' is no date"):
        read("date,load\n202603,4\n202604,5\n")


@pytest.mark.parametrize("flags", [{}, {"timezone": "Europe/Berlin"}])
@pytest.mark.parametrize(
    ("heading", "spelling"), [("utc_time", "{:%F %T}"), ("time", "{:%FT%T}Z"), ("timestamp", "{1:.0f}")]
)
def test_of_local_and_universal_times_the_one_in_a_known_zone_is_read(read, heading, spelling, flags):
    moments = [datetime(2026, 3, 28, tzinfo=UTC) + timedelta(hours=n) for n in range(48)]
    local = [f"{at.astimezone(ZoneInfo('Europe/Berlin')):%F %T}" for at in moments]
    columns = [["local_time", *local], [heading, *(spelling.format(at, at.timestamp()) for at in moments)]]
    for order in (columns, columns[::-1]):
        rows = zip(*order, ["load"] + ["4.5"] * len(moments), strict=True)
        assert read("\n".join(map(",".join, rows)), **flags) == {
            "data": [(at.timestamp(), 4.5) for at in moments]
        }


def test_serial_dates_in_utc_are_read_rather_than_local_ones(read):
    text = "local_time,utc_time,load\n46095.5,46095.375,4\n46095.75,46095.625,5\n"
    assert read(text, columns=["load"]) == {"data": [(T0 - 1_200, 4), (T0 + 20_400, 5)]}


def test_the_time_of_an_upload_does_not_replace_that_of_its_reading(read):
    rows = "".join(f"2026-03-14 09:2{n},2026-03-14T10:2{n}:07Z,4.5\n" for n in range(3))
    assert read(f"time,uploaded_at,load\n{rows}").column(0) == {"data": [T0, T0 + 60, T0 + 120]}


def test_tables_side_by_side_do_not_share_their_times(read):
    text = f"time,a,time,b\n{T0},1,{T0 + 5},2\n{T0 + 60},3,{T0 + 65},4\n"
    with pytest.raises(UserError, match="hold different times"):
        read(text)
    assert read(text, time_column="time (2)", columns=["b"]) == {"data": [(T0 + 5, 2), (T0 + 65, 4)]}


def test_one_late_date_settles_day_and_month(read):
    rows = ["01/02/2026 00:00,1"] * 12_000
    for last, first in (("13/02/2026", datetime(2026, 2, 1)), ("01/13/2026", datetime(2026, 1, 2))):
        streams = read("\n".join(["time,value", *rows, f"{last},1"]))
        assert streams["data"][0][0] == first.replace(tzinfo=UTC).timestamp()


def test_doubt_is_refused_until_the_user_says():
    with pytest.raises(UserError, match="--dates day-first or --dates month-first"):
        times(["01/02/2026", "02/02/2026"])
    assert times(["02/01/1970"], dates="day-first") == times(["01/02/1970"], dates="month-first") == [86_400]


def test_an_order_that_is_only_likely_is_said_aloud(read):
    streams = read("time;value\n01.02.1970;1\n")
    assert streams == {"data": [(31 * 86_400, 1)]}
    assert "01.02.1970 were read day-first" in streams.notes
    assert times(["26.03.14 09:20", "26.03.15 09:20"]) == [T0, T0 + 86_400]


def test_a_file_that_uses_both_orders_is_refused():
    with pytest.raises(UserError, match="'02/14/2026' is no day-first date"):
        times(["13/02/2026", "02/14/2026"])


@given(
    st.datetimes(datetime(2001, 1, 1), datetime(2040, 1, 1)),
    st.sampled_from([1, 7, 24, 24 * 7, 24 * 31]),
    st.integers(1, 30),
    st.sampled_from(
        ["%d/%m/%Y", "%m/%d/%Y", "%d-%m-%y", "%m/%d/%y", "%y-%m-%d", "%d.%m.%Y", "%Y.%m.%d", "%d %b %Y"]
    ),
)
def test_day_and_month_are_never_swapped(start, hours, count, spelling):
    start = start.replace(microsecond=0, tzinfo=UTC)
    moments = [start + timedelta(hours=hours * step) for step in range(count)]
    try:
        found = times([f"{moment:{spelling} %H:%M:%S}" for moment in moments])
    except UserError as error:
        assert "--dates" in str(error)
        assert "%y" in spelling or all(moment.day <= 12 for moment in moments)
    else:
        assert found == [moment.timestamp() for moment in moments]
