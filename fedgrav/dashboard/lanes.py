"""A gateway's heat map: how each of its devices and hosts stands, and what it has lately done."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgrav.dashboard.verdicts import may_miss_readings
from fedgrav.gateway.view import FLOW_LOG, Json, View
from fedgrav.pages import overview
from fedgrav.pages.clock import Clock
from fedgrav.pages.incidents import open_state, tone_of
from fedgrav.pages.page import HeatMap, Lane
from fedgrav.pages.series import Lanes
from fedgrav.pipeline import Incident
from fedgrav.text import counted

UNHEARD_SECONDS = 30.0  # seconds, after which a device is in doubt while an input has a problem


class Watched(NamedTuple):
    """A device or a host. `warm_up` says what it still needs, if it is not yet judged."""

    heard: float
    note: str
    warm_up: str
    is_host: bool = False


def watched(view: View) -> dict[str, Watched]:
    found = {
        one["name"]: Watched(one["heard"], "", "learning its habits" * one["is_learning"], True)
        for one in view.hosts()
    }
    for one in view.devices():
        warm_up = f"needs {counted(one['rows_needed'], 'more reading')}" * bool(one["rows_needed"])
        found[one["name"]] = Watched(one["heard"], counted(one["rows"], "reading"), warm_up)
    return found


def heat_map(
    status: Json,
    is_down: bool,
    devices: dict[str, Watched],
    incidents: Sequence[Incident],
    scores: pd.DataFrame,
) -> HeatMap:
    """`scores` has the device, time and score of the latest readings."""
    own = overview.by_device(incidents)
    names = list(dict.fromkeys([*devices, *own]))
    until = max((one.end for one in incidents if one.is_open and one.end), default=-np.inf)
    peaks = _peaks(scores, names, devices, until)
    cells = overview.marks(peaks, ((one.device, one, *overview.extent(one)) for one in incidents))
    paused = {name: state for state in ("muted", "retired") for name in status[state]}
    doubted, lanes = time.time() - UNHEARD_SECONDS if may_miss_readings(status) else 0, []
    for name, marks in zip(names, cells, strict=True):
        lane = _lane(name, devices.get(name), own.get(name, []), paused.get(name), doubted)
        if is_down and lane.tone == "good":
            lane = lane._replace(state="not watched", tone="waiting")
        lanes.append(lane._replace(runs=overview.runs(marks)))
    clock = Clock.of(peaks.edges, status["timezone"] or "")
    return overview.heat_map("device", lanes, peaks.edges, clock)


def _peaks(
    rows: pd.DataFrame, names: list[str], devices: dict[str, Watched], until: float
) -> Lanes:
    times, scores = rows["at"].to_numpy(float), rows["score"].to_numpy(float)
    n_cells = overview.n_cells(len(rows) / max(len(names), 1))
    peaks = Lanes.blank(names, times if len(times) else np.array([time.time()]), n_cells, until)
    peaks.add(pd.Index(names, dtype=object).get_indexer(pd.Index(rows["device"])), times, scores)
    if FLOW_LOG in devices:  # a flow is stored under its source
        is_flow = ~rows["device"].isin([name for name in devices if not devices[name].is_host])
        peaks.add(np.where(is_flow, names.index(FLOW_LOG), -1), times, scores)
    return peaks


def _lane(
    name: str, device: Watched | None, incidents: list[Incident], paused: str | None, doubted: float
) -> Lane:
    """With no cells yet. A device last heard before `doubted` may be cut off."""
    heard, note = (device.heard, device.note) if device else (None, "")
    lane = Lane(name, 0, "watched", "good", (), note, heard)
    if still_open := [one for one in incidents if one.is_open]:
        tone = tone_of(Counter(one.severity for one in still_open))
        worst = max(one.priority for one in still_open)
        return lane._replace(rank=4 + worst, state=open_state(still_open), tone=tone)
    if paused == "muted":
        return lane._replace(rank=3, state="muted", tone="doubt")
    if paused or not device:
        return lane._replace(rank=-1, state=paused or "past incidents", tone="waiting")
    if device.heard < doubted:
        return lane._replace(rank=2, state="may be cut off", tone="doubt")
    if device.warm_up:
        return lane._replace(rank=1, state="warming up", tone="waiting", note=device.warm_up)
    return lane
