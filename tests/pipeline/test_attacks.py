import numpy as np
import pandas as pd
import pytest

from fedgrav.federation.server.rounds import FleetState, advance
from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.settings import Settings
from fedgrav.sources import Batch
from fedgrav.storage import codec

COLUMNS = ["packets", "size", "gap", "jitter"]


def rows(n_rows, seed, centre=(0, 0, 0, 0), spread=0.1):
    values = np.random.default_rng(seed).normal(centre, spread, (n_rows, 4))
    return pd.DataFrame(values, columns=COLUMNS)


def floods(n_rows, seed):
    return rows(n_rows, seed, (2, 0, 0, 0))


def beacons(n_rows, seed):
    """Each is like a normal row, and only their sameness sets them apart."""
    return rows(n_rows, seed, (0.15, -0.15, 0.15, -0.15), 0.004)


def feed(pipeline, frame):
    return pipeline.feed(Batch(frame, pipeline.n_rows + np.arange(len(frame))))


def opened(outcome):
    return [incident for change, incident in outcome.events if change == "opened"]


def fleet(n_gateways=3, rate=0.001):
    pipelines = [Pipeline(Settings(rate, warm_up=6000)) for _ in range(n_gateways)]
    for seed, pipeline in enumerate(pipelines):
        feed(pipeline, rows(6000, seed))
    return pipelines


def federate(pipelines, rounds=12):
    state = FleetState(0)
    for _ in range(rounds):
        models = {str(n): state.model_for(state.audience(str(n))) for n in range(len(pipelines))}
        state = advance(
            state, {n: codec.encode(pipelines[int(n)].exchange(m)) for n, m in models.items()}
        )
    return state


def test_without_labels_an_incident_has_no_name():
    pipelines = fleet()
    state = federate(pipelines, 3)
    assert [incident.attack for incident in opened(feed(pipelines[1], floods(50, 9)))] == [None]
    assert all(part.classes is None for s in state.summaries.values() for part in s.profiles)


def test_an_incident_labelled_at_one_gateway_is_named_at_another():
    first, second, third = pipelines = fleet()
    (incident,) = opened(feed(first, floods(100, 8)))
    assert first.label(incident.id, "flood").attack == "flood"
    state = federate(pipelines)
    assert state.summaries["0"].health.incidents == {"flood": 1}
    assert [one.attack for one in opened(feed(second, floods(50, 9)))] == ["flood"]
    assert [one.attack for one in opened(feed(third, rows(50, 9, (0, 0, -3, 3))))] == ["unknown"]


@pytest.mark.parametrize("n_witnesses", [1, 2])
def test_an_attack_that_looks_normal_raises_an_incident_once_two_gateways_know_it(n_witnesses):
    pipelines = fleet(4, rate=0.003)
    assert not opened(feed(pipelines[3], beacons(20, 9)))
    for seed, pipeline in enumerate(pipelines[:n_witnesses]):
        columns = next(pipeline.detectors()).profile.columns
        encoded = np.arcsinh(beacons(300, seed)[list(columns.numeric)].to_numpy())
        pipeline.member.teach(columns, encoded, ["beacon"] * 300)
    federate(pipelines, 20)
    names = [incident.attack for incident in opened(feed(pipelines[2], beacons(20, 10)))]
    assert names == ["beacon"] * (n_witnesses - 1)
    assert np.mean(feed(pipelines[3], rows(40_000, 11)).scores > 0.5) < 0.003 * 1.5


@pytest.mark.parametrize(("name", "cause"), [("benign", "accept it"), ("x" * 99, "cannot name")])
def test_a_label_must_name_an_attack(name, cause):
    (pipeline,) = fleet(1)
    (incident,) = opened(feed(pipeline, floods(100, 8)))
    with pytest.raises(ValueError, match=cause):
        pipeline.label(incident.id, name)


def test_a_level_that_drifts_on_is_not_taken_for_an_attack_known_there():
    def rising(start, stop, seed):
        frame = rows(stop - start, seed)
        return frame.assign(packets=frame.packets + np.arange(start, stop) / 3000)

    pipelines = [Pipeline(Settings(window="auto", warm_up=3000)) for _ in range(3)]
    for seed, pipeline in enumerate(pipelines):
        feed(pipeline, rising(0, 3000, seed))
        columns = next(pipeline.detectors()).profile.columns
        encoded = np.arcsinh(rows(300, seed, (1.5, 0, 0, 0))[list(columns.numeric)].to_numpy())
        pipeline.member.teach(columns, encoded, ["flood"] * 300)
    federate(pipelines)
    assert np.mean(feed(pipelines[0], rising(3000, 5000, 9)).scores > 0.5) < 0.01
