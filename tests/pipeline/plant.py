"""Made-up devices, and ways to run them through a pipeline."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from fedgrav.pipeline import Pipeline
from fedgrav.sources import Batch

START = 1_800_000_000.0
HOUR, DAY = 3_600, 86_400
MONDAY = 1_805_068_800.0  # 15 March 2027; Europe's clocks go forward on the 28th


def is_working(times, zone="UTC"):
    """From 8 to 18 on Monday to Friday."""
    local = pd.to_datetime(times, unit="s", utc=True).tz_convert(zone)
    return np.asarray((local.hour >= 8) & (local.hour < 18) & (local.day_of_week < 5))


def site(n_days, period=300, seed=0):
    """A pump's readings, by the days since a Monday began. Only `temp` has a daily cycle."""
    days, rng = np.arange(0, n_days * DAY, period) / DAY, np.random.default_rng(seed)
    noise = rng.normal(size=(3, len(days)))
    readings = {
        "temp": 20 + 2 * np.sin(2 * np.pi * days) + 0.2 * noise[0],
        "bar": 4 + 0.1 * noise[1],
        "flow": 30 + noise[2],
    }
    return pd.DataFrame(readings, index=days).round(3)


def dated(readings):
    """The batch of readings that are indexed as a `site`'s are."""
    return batch_of(readings, MONDAY - START + np.round(readings.index * DAY))


def days_of(incident):
    """When it began and ended, in days since that Monday."""
    return (incident.start - MONDAY) / DAY, (incident.end - MONDAY) / DAY


def healthy(n_rows, seed=0, cycle=0.0, period=86_400, names=("flow", "bar", "temp")):
    """Correlated noise of deviation 1 around 50, on a cycle of this amplitude."""
    rng = np.random.default_rng(seed)
    noise = lfilter([0.8], [1, -0.6], rng.normal(size=(n_rows, len(names))), axis=0)
    noise[:, 1:] = 0.6 * noise[:, :1] + 0.8 * noise[:, 1:]
    wave = cycle * np.sin(2 * np.pi * np.arange(n_rows) / period)
    return pd.DataFrame(50 + noise + wave[:, None], columns=list(names))


def batch_of(readings, seconds=None, devices=None, first=0, timed=True):
    """A row a second, unless `seconds` says when. Lines count from `first`."""
    lines = first + np.arange(len(readings))
    times = START + (lines if seconds is None else np.asarray(seconds, float))
    devices = None if devices is None else pd.Categorical(np.broadcast_to(devices, len(lines)))
    return Batch(readings.reset_index(drop=True), lines, times if timed else None, devices)


def interleaved(frames):
    """One batch of devices that each report once a second, and are silent where an index skips."""
    rows = pd.concat(frames, names=["device", "second"]).reset_index()
    rows = rows.sort_values("second", kind="stable")
    return batch_of(rows.iloc[:, 2:], rows["second"], rows["device"].to_numpy())


def incidents_in(batch, pipeline=None):
    pipeline = pipeline or Pipeline()
    pipeline.feed(batch)
    return pipeline.incidents()


def in_chunks(pipeline, batch, sizes):
    """The scores and events of the batch, fed in chunks of these sizes in turn."""
    scores, events, start = [], [], 0
    while start < len(batch):
        size = sizes[len(scores) % len(sizes)]
        outcome = pipeline.feed(batch.take(slice(start, start + size)))
        scores.append(outcome.scores)
        events += outcome.events
        start += size
    return np.concatenate(scores), events


def opened(events):
    """The incidents as they were when they opened."""
    return [incident for change, incident in events if change == "opened"]


def outline(events):
    """What must not depend on batching. Scores may differ in their last bits."""
    return [
        (change, i.id, i.kind, i.device, i.start, i.end, i.first_line, i.last_line, i.alarms,
         [reason[:2] for reason in i.reasons])
        for change, i in events
    ]  # fmt: skip
