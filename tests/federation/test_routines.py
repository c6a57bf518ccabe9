"""What like devices do as a routine is no news to a new one, and what none of them does is."""

import numpy as np
import pandas as pd
import pytest

from fedgrav.pipeline import Pipeline
from fedgrav.sources import Batch
from fedgrav.storage import codec
from tests.federation.test_kinds import federate, opened

START, DAY = 1.78e9, 1440  # a reading each minute


def freezer(start, stop, seed, defrosts=True, thaws_at=np.inf):
    """Every twelve hours, from the tenth on, it warms to -4 degrees for 25 minutes."""
    minutes, rng = np.arange(start, stop), np.random.default_rng([seed, start])
    is_warm = defrosts & (minutes % 720 >= 600) & (minutes % 720 < 625) | (minutes >= thaws_at)
    rows = {"temp": rng.normal(-18 + 14 * is_warm, 0.3), "volts": rng.normal(230, 1, len(minutes))}
    return Batch(pd.DataFrame(rows), minutes, START + 60.0 * minutes)


def taught(history):
    pipeline = Pipeline()
    pipeline.teach(history)
    pipeline.finish_teaching(timed=True)
    return pipeline


def newcomer(peers_defrost):
    peers = [taught(freezer(0, 10 * DAY, seed, peers_defrost)) for seed in range(3)]
    (new := Pipeline()).feed(freezer(0, 3, 9))
    federate([*peers, new])
    return new


def anomalies(outcome):
    return [incident for incident in opened(outcome) if incident.kind == "anomaly"]


def test_a_new_freezers_first_defrosts_are_no_incident_where_like_freezers_defrost():
    assert anomalies(Pipeline().feed(freezer(0, DAY, 9)))
    assert anomalies(newcomer(peers_defrost=False).feed(freezer(3, DAY, 9)))
    assert not anomalies(newcomer(peers_defrost=True).feed(freezer(3, DAY, 9)))


@pytest.mark.parametrize("batch_rows", [37, 3000])
def test_one_that_stays_as_warm_as_a_defrost_alarms_within_the_hour(batch_rows):
    new, rows = newcomer(peers_defrost=True), freezer(3, 2000, 9, thaws_at=1000)
    parts = (rows.take(slice(at, at + batch_rows)) for at in range(0, len(rows), batch_rows))
    scores = np.concatenate([new.feed(part).scores for part in parts])
    assert (scores[rows.lines > 1060] > 0.5).all()
    assert [one.is_open for one in new.incidents() if one.kind == "anomaly"] == [True]


@pytest.mark.parametrize("is_accepted", [False, True])
def test_a_routine_that_no_like_device_has_stops_being_one_unless_it_is_accepted(is_accepted):
    odd, *peers = (taught(freezer(0, 10 * DAY, seed, defrosts=not seed)) for seed in range(4))
    federate([odd, *peers], rounds=4)
    (incident,) = (one for _, one in odd.tick(START) if one.kind == "unsupported")
    assert incident.reasons[0].column == "temp"
    odd = codec.decode(codec.encode(odd), Pipeline)
    if is_accepted:
        odd.accept(incident.id)
    assert len(anomalies(odd.feed(freezer(10 * DAY, 11 * DAY, 0)))) == (0 if is_accepted else 2)


def test_undoing_that_accept_lets_the_next_vote_set_the_routine_aside_again():
    odd, *peers = (taught(freezer(0, 10 * DAY, seed, defrosts=not seed)) for seed in range(4))
    federate([odd, *peers], rounds=4)
    (incident,) = (one for _, one in odd.tick(START) if one.kind == "unsupported")
    odd.accept(incident.id)
    odd.undo(incident.id)
    federate([odd, *peers], rounds=4)
    assert [one.kind for _, one in odd.tick(START)] == ["unsupported"]
    assert len(anomalies(odd.feed(freezer(10 * DAY, 11 * DAY, 0)))) == 2
