import numpy as np
import pandas as pd
import pytest

N = 120
rng = np.random.default_rng(0)
TIMES = pd.date_range("2024-03-01", periods=N, freq="min")
FLOATS = rng.normal(20, 3, N).round(2)
COUNTS = rng.integers(0, 900, N)


def cycle(*values):
    return np.resize(values, N)


def table(**columns):
    return pd.DataFrame({"level": FLOATS, **columns}).to_csv(index=False)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("state", cycle("normal", "idle")),
        ("type", cycle("normal", "boost")),
        ("idle_time", COUNTS),
        ("response time (ms)", FLOATS),
        ("time", FLOATS),
        ("t", FLOATS),
        ("y", FLOATS),
        ("Id", FLOATS),
        ("target", cycle(20, 22)),
        ("class", cycle("A", "B")),
        ("temp_anomaly", FLOATS),
        ("pump", cycle("ON", "OFF")),
        ("sensor", COUNTS),
        ("unit", cycle("bar", "psi")),
        ("error_id", cycle(0, 0, 17)),
        ("humid", COUNTS),
        ("fault", cycle(0, 1)),
        ("energy_total", np.cumsum(COUNTS)),
        ("dst_port", cycle(80, 443)),
        ("recipe", cycle("1.2.3", "1.2.4")),
        ("day", FLOATS),
        ("noise", FLOATS),
        ("voltage", cycle(3000, 3100)),
        ("data", cycle("fresh", "stale")),
    ],
)
def test_a_real_reading_is_not_taken_for_something_else(read, name, values):
    assert list(read(table(**{name: values}))[1].readings) == ["level", name]


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("", np.arange(N), "row number"),
        ("sample", np.arange(N) + 7, "row number"),
        ("id", rng.permutation(N), "identifier"),
        ("batchId", cycle(4, 9), "identifier"),
        ("peer", cycle("185.244.125.235", "10.0.0.1"), "address"),
        ("src_port", COUNTS, "source port"),
        ("updated_at", 1_700_000_000_000 + COUNTS, "time"),
        ("firmware", cycle("1.2.3", "1.2.4"), "system"),
        ("Free Heap", COUNTS, "system"),
        ("RSSI (dBm)", -COUNTS, "radio"),
        ("battery_level", cycle(100, 99), "battery"),
        ("payload", cycle("AQID", "ASsBKAAA"), "encoded bytes"),
        ("Month", TIMES.month, "calendar"),
        ("hour_of_day", TIMES.hour, "calendar"),
        ("WeekStatus", cycle("Weekday", "Weekend"), "calendar"),
        ("logged", cycle("2024/13/77 25h", "2024/13/78 26h"), "a time that cannot be read"),
        ("trace", [f"x{i:x}q" for i in range(N)], "different in every row"),
    ],
)
def test_what_is_no_reading_is_ignored_with_a_reason(read, name, values, reason):
    source, rows = read(table(timestamp=TIMES, **{name: values}))
    assert list(rows.readings) == ["level"]
    assert list(source.roles.ignored.values()) == [reason]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("deviceId", cycle(1, 2, 3)),
        ("Machine", cycle("a", "b", "c")),
        ("Pump No.", cycle(1, 2, 3)),
        ("meta.sensor_name", cycle("a", "b", "c")),
        ("id", cycle(1, 2, 3)),
        ("Anlage", cycle("Nord", "Ost", "West")),
    ],
)
def test_the_device_is_found_by_name_or_by_telling_simultaneous_rows_apart(read, name, values):
    source, rows = read(table(time=TIMES[np.arange(N) // 3], site="hq", **{name: values}))
    assert (source.roles.device, list(rows.readings)) == (name, ["level"])


def test_a_count_of_rounds_orders_nothing(read):
    source, _ = read(table(id=np.arange(N) // 40, Time=50 * (np.arange(N) // 60)))
    assert (source.roles.timed, source.roles.device, source.roles.numeric) == (
        False,
        None,
        ["level"],
    )


def test_labels_are_normalised(read):
    written = ["Normal", "BENIGN", "normal.", "0.0", "1.0", "DoS", "", "Unknown"]
    labels = read(table(label=cycle(*written)))[1].labels[:8]
    assert list(labels.fillna("1")[:6]) == [*["normal"] * 4, "1", "DoS"]
    assert labels.isna().tolist() == [False] * 6 + [True] * 2


@pytest.mark.parametrize("name", ["attack_cat", "detailed-label", "type", "Failure Type"])
def test_a_second_label_names_the_classes_and_is_no_reading(read, name):
    _, rows = read(table(**{name: cycle("fine", "scan", "dos")}, label=cycle(0, 1, 1)))
    assert (list(rows.readings), list(rows.labels[:3])) == (["level"], ["normal", "scan", "dos"])


def test_the_user_overrules_every_role(read):
    text = table(timestamp=TIMES, n=COUNTS, who=cycle(1, 2), qc=cycle("ok", "0"), label=0, x=1)
    source, rows = read(text, time="N", device="who", label="qc", normal="OK", ignore=["x"])
    assert source.describe() == [
        "time: n; device: who; label: qc",
        "1 numeric reading: level",
        "ignored: x (on request), label (label), timestamp (time)",
    ]
    assert list(rows.labels[:2]) == ["normal", "0"]


def test_a_role_can_be_switched_off(read):
    _, rows = read(table(time=TIMES, device="a", label=0), time="none", device="none", label="none")
    assert (rows.times, rows.devices, rows.labels) == (None, None, None)
    assert list(rows.readings) == ["level"]


@pytest.mark.parametrize("option", [{"time": "x"}, {"label": "x"}, {"ignore": ["x"]}])
def test_an_unknown_column_is_refused_with_the_known_ones(read, option):
    with pytest.raises(ValueError, match="no column 'x'; the columns are level"):
        read(table(), **option)


def test_patterns_leave_out_and_keep_columns(read):
    columns = {"flow [l/s]": FLOATS, "Spare A": FLOATS, "spare_b": FLOATS, "rssi": -COUNTS}
    text = table(time=TIMES, **columns)
    _, rows = read(text, ignore=["flow [l/s]", "spare*"], watch=["*_b", "RSSI"])
    assert list(rows.readings) == ["level", "spare_b", "rssi"]
    _, rows = read(text, ignore=["*"], watch=["level"])
    assert (list(rows.readings), rows.times[0]) == (["level"], TIMES[0].timestamp())


def test_housekeeping_is_read_where_it_is_the_subject(read):
    radio = pd.DataFrame({"time": TIMES, "rssi": -COUNTS, "snr": FLOATS})
    assert list(read(radio.to_csv(index=False))[1].readings) == ["rssi", "snr"]
    waiting = radio.assign(bar="init")
    assert (
        read(waiting.to_csv(index=False) + f"{TIMES[-1]},1,1,4.5\n" * 9)[1].readings.shape[1] == 1
    )
    bank = table(battery_voltage=FLOATS, battery_current=FLOATS)
    assert list(read(bank)[1].readings) == ["level", "battery_voltage", "battery_current"]


def test_a_field_of_the_calendar_is_known_under_any_name(read):
    times = pd.date_range("2024-03-01", periods=N, freq="30min")
    source, _ = read(
        table(time=times, NSM=times.hour * 3600 + times.minute * 60, J=times.day_of_year)
    )
    assert source.roles.ignored == {"NSM": "calendar", "J": "calendar"}


def test_an_attack_flag_is_a_label_that_may_be_unknown(read):
    _, rows = read(table(ATT_FLAG=cycle(0, 1, -999)))
    assert (list(rows.readings), list(rows.labels[:2])) == (["level"], ["normal", "1"])
    assert pd.isna(rows.labels[2])


def test_a_missing_name_is_no_device(read):
    devices = read(table(time=TIMES, device=cycle("a", "b", "NA")))[1].devices
    assert list(devices.categories) == ["a", "b"]


@pytest.mark.parametrize("names", [("site", "sensor_id"), ("Werk", "Linie")])
def test_a_device_may_be_named_by_two_columns(read, names):
    text = table(
        time=TIMES[np.arange(N) // 4], **{names[0]: cycle(*"nnss"), names[1]: cycle(*"ab")}
    )
    rows = read(text)[1]
    assert (len(rows.devices.categories), list(rows.readings)) == (4, ["level"])


@pytest.mark.parametrize("word", ["offline", "priming"])
def test_a_column_that_starts_with_a_word_is_not_text_for_good(read, small_blocks, word):
    small_blocks()
    _, rows = read("bar,rpm\n" + f"{word},1\n" * 300 + "".join(f"{v},1\n" for v in FLOATS) * 3)
    assert rows.readings["bar"][-2 * N :].tolist() == FLOATS.tolist() * 2
