from copy import deepcopy

import numpy as np
import pandas as pd

from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import MAX_PROFILES
from fedgrav.federation.server.rounds import FleetState, advance
from fedgrav.pipeline import Pipeline
from fedgrav.sources import Batch
from fedgrav.storage import codec


def readings(start, stop, level=0.0, names=("flow", "pressure")):
    rows = np.random.default_rng(start).normal(5 + level, 0.2, (stop - start, len(names)))
    lines = np.arange(start, stop)
    return Batch(pd.DataFrame(rows, columns=list(names)), lines, times=lines.astype(float))


def federate(state, gateways):
    models = {name: state.model_for(state.audience(name)) for name in gateways}
    return advance(state, {n: codec.encode(g.exchange(models[n])) for n, g in gateways.items()})


def test_a_device_in_its_warm_up_asks_for_the_fleets_model_and_then_scores():
    state, old, late = FleetState(0), Pipeline(), Pipeline()
    old.feed(readings(0, 2000))
    late.feed(readings(0, 3))
    for _ in range(3):
        state = federate(state, {"old": old, "late": late})

    assert not late.warming_up()
    assert np.mean(late.feed(readings(3, 100)).scores > 0.5) < 0.05
    assert late.feed(readings(100, 101, level=5)).scores[0] > 0.5


def test_ever_new_kinds_of_device_leave_nothing_behind_by_asking():
    pipeline = Pipeline()
    for kind in range(2 * MAX_PROFILES):
        batch = readings(0, 1, names=("flow", f"key{kind}"))
        pipeline.feed(Batch(batch.readings, batch.lines, batch.times, pd.Categorical([f"d{kind}"])))

    assert len(pipeline.exchange(FleetModel(0)).profiles) == MAX_PROFILES
    assert not pipeline.member.profiles


def test_a_detector_takes_up_the_fleets_field_with_its_next_rows_even_after_a_restart():
    state, lazy, other = FleetState(0), Pipeline(), Pipeline()
    other.feed(readings(1, 2000))
    lazy.feed(readings(0, 2000))
    for _ in range(3):
        state = federate(state, {"site": lazy, "other": other})
    eager, alone = deepcopy(lazy), Pipeline()
    eager.member.equip(next(eager.detectors()))
    alone.feed(readings(0, 2000))
    restarted = codec.decode(codec.encode(lazy), Pipeline)

    first, *others = (one.feed(readings(2000, 2050)).scores for one in (eager, lazy, restarted))
    assert all(np.array_equal(first, scores) for scores in others)
    assert not np.array_equal(first, alone.feed(readings(2000, 2050)).scores)
