"""The same readings give the same rows, whichever way they come."""

import json
import os
import sys
import threading

import numpy as np
import pandas as pd
import pytest

from fedgrav.pipeline import Pipeline
from fedgrav.sources import Overrides, concatenate, open_source
from fedgrav.sources.follow import Bookmark, Follower
from fedgrav.sources.records import RecordReader
from fedgrav.storage import codec

N = 60
rng = np.random.default_rng(0)
TIMES = pd.date_range("2024-10-27 00:00", periods=N, freq="5min", tz="Europe/Berlin")
TABLE = pd.DataFrame(
    {
        "time": TIMES.strftime("%Y-%m-%d %H:%M:%S"),
        "device": np.resize(["pump", "fan"], N),
        "bar": ["init", "offline", *rng.normal(4, 1, N - 2).round(2).tolist()],
        "temp": [f"{value:.1f} °C" for value in rng.normal(20, 1, N)],
        "energy": rng.integers(1, 9, N).cumsum(),
        "running": rng.random(N) < 0.5,
        "mode": rng.choice(["eco", "boost"], N),
        "spare_a": rng.random(N),
        "battery": 100,
        "rssi": rng.integers(-90, -60, N),
        "uptime": np.arange(N) * 300,
        "seq": np.arange(N),
        "hour": TIMES.hour,
    }
)
RECORDS = TABLE.to_dict("records")
CSV = TABLE.to_csv(index=False)
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
OVERRIDES = Overrides(ignore=["spare_*"], watch=["rssi"], timezone="Europe/Berlin")


def from_a_file(text, path, _):
    path.write_text(text)
    return list(open_source(path, OVERRIDES))


def from_a_pipe(text, _, monkeypatch):
    out, into = os.pipe()
    lines, is_open = text.splitlines(keepends=True), threading.Event()

    def write():
        with os.fdopen(into, "wb", buffering=0) as pipe:
            pipe.write("".join(lines[:3]).encode())
            is_open.wait(30)
            pipe.write("".join(lines[3:]).encode())

    threading.Thread(target=write).start()
    with os.fdopen(out) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        source = open_source("-", OVERRIDES)
        is_open.set()
        return list(source)


def from_a_followed_file(text, path, _):
    follower, batches = Follower(path, OVERRIDES), []
    with path.open("w") as file:
        for number, line in enumerate(text.splitlines(keepends=True)):
            print(line, end="", file=file, flush=True)
            if number == 10:
                follower.close()
                stored = codec.encode(follower.bookmark)
                follower = Follower(path, OVERRIDES, codec.decode(stored, Bookmark))
            batches += [progress.batch for progress in iter(follower.read, None) if progress.batch]
    follower.close()
    return batches


def from_mqtt(*_):
    reader, batches = RecordReader(OVERRIDES), []
    for record in RECORDS:
        reader.add_message(record["device"], json.dumps(record).encode(), now=0)
        batches += reader.take()
    return batches


def from_grpc(*_):
    reader = RecordReader(OVERRIDES)
    for record in RECORDS:
        typed = {key: v if isinstance(v, str) else float(v) for key, v in record.items()}
        reader.add(typed.pop("device"), typed)
    return reader.take()


@pytest.mark.parametrize(
    ("way", "text"),
    [
        (way, text)
        for way in (from_a_file, from_a_pipe, from_a_followed_file)
        for text in (CSV, JSON_LINES)
    ]
    + [(from_mqtt, ""), (from_grpc, "")],
    ids=lambda value: value[:4] if isinstance(value, str) else None,
)
def test_every_way_in_gives_the_same_rows(way, text, tmp_path, monkeypatch):
    rows = concatenate(way(text, tmp_path / "input", monkeypatch))
    expected = TABLE[["bar", "temp", "energy", "running", "mode", "rssi"]].assign(
        bar=pd.to_numeric(TABLE["bar"], errors="coerce"),
        temp=TABLE["temp"].str.removesuffix(" °C").astype(float),
    )
    assert rows.records() == [row.dropna().to_dict() for _, row in expected.iterrows()]
    assert list(rows.devices) == list(TABLE["device"])
    assert rows.times.tolist() == [moment.timestamp() for moment in TIMES]
    assert rows.utc_offsets.tolist() == [moment.utcoffset().total_seconds() for moment in TIMES]


@pytest.mark.parametrize(("word", "n_words"), [("priming", 3), ("offline", 500)])
def test_a_step_is_found_in_a_key_that_began_with_a_word(word, n_words):
    reader, pipeline, noise = RecordReader(), Pipeline(), np.random.default_rng(0).normal
    for n in range(1500):
        temp = word if n < n_words else noise(20 if n < 1400 else 80, 0.3)
        reader.add("oven", {"temp": temp, "hum": noise(50, 1)}, time=1.7e9 + 60 * n)
        if n < 10 or n % 50 == 49:
            for batch in reader.take():
                pipeline.feed(batch)
    last = pipeline.incidents()[-1]
    assert (last.reasons[0].column, last.start) == (
        "temp",
        pytest.approx(1.7e9 + 60 * 1400, abs=600),
    )
