"""One table of readings, laid out as tools export it, reads as the plain table does."""

import bz2
import io
import lzma
import pickle
import sqlite3
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest

from fedgrav.sources import files, open_source

N = 120
rng = np.random.default_rng(0)
WIDE = pd.DataFrame(
    {
        "time": pd.date_range("2024-03-01", periods=N, freq="10min").repeat(2),
        "device": ["boiler", "chiller"] * N,
        "flow": rng.normal(8, 1, 2 * N).round(2),
        "bar": rng.normal(3, 1, 2 * N).round(2),
        "mode": rng.choice(["eco", "boost"], 2 * N),
    }
)
LONG = WIDE.assign(rssi=-70).melt(["time", "device"], var_name="metric")
INTERLEAVED = LONG.sort_values(["time", "device"], kind="stable")


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def influxdb():
    """A table for each series, each under its own annotations."""
    heading = "#group,false,false,false,false,true,true\n#datatype,string,long,dateTime:RFC3339"
    heading += (
        ",double,string,string\n#default,_result,,,,,\n,result,table,_time,_value,_field,plant\n"
    )
    return "\n".join(
        heading + "".join(f",,{n},{t:%FT%TZ},{v},{m},{d}\n" for t, d, m, v in rows.to_numpy())
        for n, (_, rows) in enumerate(LONG.groupby(["metric", "device"], sort=False))
    )


def workbook():
    with pd.ExcelWriter(data := io.BytesIO()) as book:
        pd.DataFrame({"note": ["made up"]}).to_excel(book, sheet_name="About")
        WIDE.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Plant room, March"
    return data.getvalue()


EXPORTS = {
    "long, by time": csv(INTERLEAVED),
    "long, by metric": csv(LONG),
    "long, with units": csv(INTERLEAVED.rename(columns={"metric": "Parameter"}).assign(unit="x")),
    "long, by sensor": csv(INTERLEAVED.rename(columns={"metric": "sensor", "value": "reading"})),
    "long, in other words": csv(INTERLEAVED.rename(columns={"metric": "Größe", "value": "Wert"})),
    "long, with amounts": csv(INTERLEAVED.rename(columns={"value": "amount"})),
    "long, as JSON": INTERLEAVED.to_json(orient="records", lines=True, date_format="iso"),
    "long, a moment apart": csv(
        INTERLEAVED.assign(
            time=INTERLEAVED["time"] + np.resize(pd.to_timedelta([0, 9, 40, 90], "ms"), 8 * N)
        )
    ),
    "InfluxDB": influxdb(),
    "R's row names": WIDE.set_axis(range(1, 2 * N + 1)).to_csv(index_label=False),
    "calendar": csv(WIDE.assign(Year=2024, Day=WIDE["time"].dt.day, wd=WIDE["time"].dt.day_name())),
    "newest first": csv(WIDE[::-1]),
    "blocks out of order": csv(pd.concat([WIDE[150:], WIDE[:70], WIDE[70:150]])),
    "shuffled": csv(WIDE.sample(frac=1, random_state=0)),
    "shuffled Parquet": WIDE.sample(frac=1, random_state=0).to_parquet(index=False),
    "workbook": workbook(),
}


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("block_size", [6_000, 1 << 20])
def test_an_export_reads_as_the_plain_table(read, small_blocks, export, block_size):
    small_blocks(block_size)
    source, rows = read(EXPORTS[export])
    for device, expected in WIDE.groupby("device"):
        own = rows.take(np.asarray(rows.devices == device))
        assert own.records() == expected[["flow", "bar", "mode"]].to_dict("records")
        assert own.times.tolist() == [moment.timestamp() for moment in expected["time"]]
    assert source.problems.describe() == []


def test_home_assistants_entities_are_devices_with_numbers_or_text(read):
    entities = {"flow": "sensor.flow", "mode": "select.mode", "rssi": "sensor.boiler_rssi"}
    history = LONG[(LONG["device"] == "boiler") & LONG["metric"].isin(entities)]
    columns = {"entity_id": history["metric"].map(entities), "state": history["value"]}
    text = csv(pd.DataFrame(columns | {"last_changed": history["time"]}))
    source, rows = read(text + "sensor.flow,unavailable,2024-03-02 00:00:00\n")
    own = WIDE[WIDE["device"] == "boiler"]
    flow, mode = (
        [{name: value} for value in own[old]]
        for old, name in [("flow", "value"), ("mode", "state")]
    )
    assert rows.records() == [*flow, *mode, {}]
    assert (set(rows.devices), source.problems.describe()) == ({"sensor.flow", "select.mode"}, [])


def test_the_tables_of_influxdb_may_have_different_tags(read):
    other = (
        ",result,table,_time,_field,_value,floor,plant\n,,9,2024-03-01T00:00:00Z,volt,230,2,fan\n"
    )
    source, rows = read(influxdb() + "\n" + other)
    assert rows.take(np.asarray(rows.devices == "fan/2")).records() == [{"volt": 230}]
    assert (len(rows), source.problems.describe()) == (2 * N + 1, [])


def test_the_user_overrules_a_long_table(read):
    text = EXPORTS["long, by time"]
    assert list(read(text, ignore=["b*", "mode"], watch=["rssi"])[1].readings) == ["flow", "rssi"]
    assert list(read(text, watch=["metric"])[1].readings) == ["metric", "value"]


def test_a_fast_long_table_joins_only_equal_times(read):
    fast = INTERLEAVED.assign(time=1.7e9 + np.arange(8 * N) // 8 / 10)
    _, rows = read(csv(fast.drop(fast.index[8])))
    assert (len(rows), int(rows.readings["flow"].isna().argmax())) == (2 * N, 2)


def test_a_table_of_one_value_for_each_sensor_is_not_long(read):
    source, rows = read(csv(WIDE[["time", "device", "flow"]].rename(columns={"flow": "value"})))
    assert (source.roles.long, list(rows.readings)) == (None, ["value"])


@pytest.mark.parametrize("name", ["field", "quantity"])
def test_a_wide_table_keeps_its_readings_whatever_their_names(read, name):
    frame = WIDE.rename(columns={"flow": "value", "device" if name == "field" else "bar": name})
    assert read(csv(frame))[1].readings.shape == (2 * N, 3)


def test_a_title_may_stand_above_two_columns(read):
    frame = WIDE[["time", "flow"]].rename(columns={"time": "Date Time, GMT+00:00"})
    assert read('"Plot Title: Boiler"\n' + csv(frame))[1].records()[0] == {"flow": WIDE["flow"][0]}


def test_sheets_that_are_not_read_are_named(read):
    assert read(EXPORTS["workbook"])[0].describe()[-1].endswith("'Data' was read, not About")


def test_rows_stay_as_they_lie_if_each_device_is_in_order_or_time_starts_again(read):
    runs = pd.DataFrame({"time": np.arange(2 * N) % N, "flow": WIDE["flow"]})
    for frame in WIDE.sort_values("device", kind="stable"), runs:
        assert read(csv(frame))[1].lines.tolist() == list(range(2, 2 * N + 2))


def test_sorting_leaves_rows_with_a_wrong_clock_in_their_place_and_keeps_bad_lines(read):
    frame = WIDE[::-1].reset_index(drop=True)
    frame.loc[100, "time"] = pd.Timestamp("1970-01-01 00:00:09")
    _, rows = read(csv(frame) + "cut\n")
    assert rows.lines[rows.times.argmin() - 1] == 101
    assert [row.line for row in rows.unread] == [2 * N + 2]


def test_sorting_takes_no_more_memory_for_a_longer_file(tmp_path, small_blocks, monkeypatch):
    small_blocks(40_000)
    monkeypatch.setattr(files, "BLOCK_BYTES", 40_000)
    monkeypatch.setattr(files, "MAX_BATCH_CELLS", 20_000)

    def peak(n_rows):
        path, latest = tmp_path / "long.csv", 0
        path.write_text("ts,a\n" + "".join(f"{1_700_000_000 - n},1.5\n" for n in range(n_rows)))
        tracemalloc.start()
        for batch in open_source(path):
            assert (np.diff(batch.times, prepend=latest) > 0).all()
            latest, n_rows = batch.times[-1], n_rows - len(batch)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert n_rows == 0
        return most

    assert peak(100_000) < 1.5 * peak(20_000)


def zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", "a,b\n1,2\n")
    return data.getvalue()


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE a (b)")
    return connection.serialize()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped(), "zip archive.*unzip -p"),
        (bz2.compress(b"a,b\n1,2\n"), "bzip2.*bzcat"),
        (lzma.compress(b"a,b\n1,2\n"), "xz.*xzcat"),
        (database(), "SQLite.*sqlite3"),
        (pickle.dumps([1]), "pickle"),
        (bytes.fromhex("0ca50200") + bytes(20), "nfcapd.*nfdump -r"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_binary_format_is_named_with_the_way_to_convert_it(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)
