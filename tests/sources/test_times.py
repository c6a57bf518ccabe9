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
