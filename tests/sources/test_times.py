import numpy as np
import pandas as pd
import pytest

TIMES = pd.date_range("2024-01-30 22:00:05", periods=30, freq="97min")
SECONDS = (TIMES - pd.Timestamp(0)).total_seconds().to_numpy()


def table(times, name="timestamp"):
    return pd.DataFrame({name: times, "level": 1.5}).to_csv(index=False)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y/%m/%d %H:%M:%S",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y %H:%M:%S",
        "%d-%b-%Y %H:%M:%S",
        "%B %d, %Y %H:%M:%S",
        "%a %b %d %H:%M:%S %Y",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%Y%m%d%H%M%S",
        "%Y%m%d_%H%M%S",
    ],
)
def test_dates_are_read_in_any_spelling(read, spelling):
    assert read(table(TIMES.strftime(spelling)))[1].times.tolist() == SECONDS.tolist()


@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%M:%S%z", "%d.%m.%Y %H:%M:%S %z"])
@pytest.mark.parametrize("zone", ["Asia/Kolkata", "America/St_Johns"])
def test_offsets_are_applied(read, spelling, zone):
    written = TIMES.tz_localize("UTC").tz_convert(zone).strftime(spelling)
    assert read(table(written))[1].times.tolist() == SECONDS.tolist()


@pytest.mark.parametrize(
    "numbers", [SECONDS, SECONDS * 1e3, SECONDS * 1e9, SECONDS / 86_400 + 25_569]
)
def test_epochs_and_spreadsheet_days_are_told_apart(read, numbers):
    np.testing.assert_allclose(read(table(numbers))[1].times, SECONDS, rtol=0, atol=1e-3)


def test_elapsed_time_takes_its_unit_from_its_name(read):
    assert read(table([0, 500, 1000], "Time (ms)"))[1].times.tolist() == [0, 0.5, 1]


def test_a_date_and_a_time_of_day_are_joined(read):
    frame = pd.DataFrame({"Time": TIMES.time, "Date": TIMES.date, "level": 1.5})
    assert read(frame.to_csv(index=False))[1].times.tolist() == SECONDS.tolist()


def test_times_of_day_run_on_past_midnight(read, small_blocks):
    small_blocks(100)
    times = read(table(TIMES.time))[1].times
    assert (times - times[0]).tolist() == (SECONDS - SECONDS[0]).tolist()


def test_an_unreadable_time_is_counted_and_its_row_kept(read):
    written = list(TIMES.astype(str))
    written[3], written[4] = "4-03-11 08:00:00", "2024-02-31 00:00:00"
    source, rows = read(table(written))
    assert np.flatnonzero(rows.times != SECONDS).tolist() == [3, 4]
    assert source.problems.bad_cells["timestamp"].count == 2


def test_an_ambiguous_date_is_refused_until_the_user_settles_it(read):
    text = table(["03/04/2024 10:00", "03/04/2024 10:01"])
    with pytest.raises(ValueError, match=r"03/04/2024 .* --time 'timestamp:dmy'"):
        read(text)
    assert read(text, time="timestamp:dmy")[1].times[0] == 1712138400
    assert read(text, time="timestamp:mdy")[1].times[0] == 1709546400


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_the_next_day_far_down_the_file_settles_the_order(read, small_blocks, spelling):
    small_blocks(200)
    times = pd.date_range("2024-04-03 20:00", periods=300, freq="min")
    assert read(table(times.strftime(spelling)))[1].times[0] == times[0].timestamp()


HOURS = pd.date_range("2024-01-30", periods=60, freq="h")
HOUR_SECONDS = [moment.timestamp() for moment in HOURS]


@pytest.mark.parametrize(
    "spellings",
    [
        {"DATETIME": "%d/%m/%y %H"},
        {"when": "%m/%d/%Y %I %p"},
        {"when": "%Y-%m-%d %H.%M.%S"},
        {"when": "%d.%m.%Y %H.%M"},
        {"when": "%Y-%m-%d_%H-%M-%S"},
        {"Date": "%d/%m/%Y", "Time": "%H.%M.%S"},
        {"Datum": "%d.%m.%y", "Uhrzeit": "%H.%M.%S"},
        {"Date": "%Y-%m-%d", "Time": "%H.%M"},
        {"Date": "%Y%m%d", "Time": "%H%M"},
        {"datetime": "%Y%m%d%H"},
        {"TIMESTAMP_START": "%Y%m%d%H%M"},
        {"Date": "%Y-%m-%d", "Hour": "%-H"},
        {"year": "%Y", "month": "%-m", "day": "%-d", "hour": "%-H"},
        {"Year": "%Y", "Month": "%-m", "Day": "%-d", "Hour": "%-H", "Minute": "%-M"},
        {"Year": "%Y", "Month": "%m", "Day": "%d", "Time": "%H:%M"},
    ],
    ids=str,
)
def test_bare_hours_dots_and_times_in_several_columns(read, spellings):
    frame = pd.DataFrame({name: HOURS.strftime(how) for name, how in spellings.items()})
    _, rows = read(frame.assign(level=1.5).to_csv(index=False))
    assert (rows.times.tolist(), list(rows.readings), rows.devices) == (
        HOUR_SECONDS,
        ["level"],
        None,
    )


def test_a_time_that_cannot_be_read_is_told(read):
    source, rows = read(table([f"2024-W05-{day} 08h" for day in range(1, 8)] * 9))
    assert (rows.times, rows.devices, list(rows.readings)) == (None, None, ["level"])
    assert source.describe()[-1].startswith("warning: timestamp looks like a time")


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
@pytest.mark.parametrize("period", ["10min", "h"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_named_zone_holds_across_a_change_of_the_clocks(read, day, period, step):
    local = pd.date_range(day, periods=40, freq=period, tz="Europe/Berlin").repeat(2)
    frame = pd.DataFrame({"time": local.tz_localize(None), "device": ["a", "b"] * 40, "level": 1.5})
    _, rows = read(frame[::step].to_csv(index=False), timezone="Europe/Berlin")
    assert rows.times.tolist() == [moment.timestamp() for moment in local]
    assert set(rows.utc_offsets) == {3600, 7200}


def test_a_time_in_the_skipped_hour_is_of_a_clock_that_was_not_changed(read):
    _, rows = read(table(["2024-03-31 01:30", "2024-03-31 02:30"]), timezone="Europe/Berlin")
    assert np.diff(rows.times).tolist() == [3600]


def test_offsets_are_kept_where_times_have_them(read):
    text = table(["2024-03-31T01:30:00+01:00", "2024-03-31T03:30:00.5+02:00"])
    assert read(text, timezone="Asia/Tokyo")[1].utc_offsets.tolist() == [3600, 7200]
    assert read(table(TIMES))[1].utc_offsets is None
    _, rows = read(table(TIMES, "Date Time, GMT-04:00"))
    assert (rows.times[0] - SECONDS[0], rows.utc_offsets[0]) == (14_400, -14_400)


def test_an_unknown_zone_is_refused(read):
    with pytest.raises(ValueError, match="no time zone 'Mars/Olympus'"):
        read(table(TIMES), timezone="Mars/Olympus")
