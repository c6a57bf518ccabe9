"""What an operator decides, and that each decision can be taken back."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedgrav.federation.server.rounds import FleetState, advance
from fedgrav.pipeline import Pipeline, incidents
from fedgrav.pipeline.incidents import MUTE, RETIRE, Decision
from fedgrav.storage import codec
from tests.pipeline import plant
from tests.pipeline.plant import START, batch_of, healthy
from tests.pipeline.test_attacks import feed, fleet, floods, opened, rows


def restarted(pipeline):
    return codec.decode(codec.encode(pipeline), Pipeline)


class Pump:
    """Reports once a second, as a stream or as independent rows."""

    def __init__(self, timed=True):
        self.pipeline, self.timed = Pipeline(), timed
        self.send(3000)

    def send(self, n_rows, **shifts):
        """The incidents that the next rows open."""
        first = self.pipeline.n_rows
        readings = healthy(n_rows, seed=first)
        readings = readings.assign(**{name: readings[name] + by for name, by in shifts.items()})
        return opened(self.pipeline.feed(batch_of(readings, first=first, timed=self.timed)))

    def event(self, n_rows=200, **shifts):
        return self.send(n_rows, **shifts) + self.send(800)


class Rounds:
    def __init__(self, pipelines):
        self.pipelines, self.state = pipelines, FleetState(0)

    def play(self, n_rounds):
        for _ in range(n_rounds):
            state = self.state
            replies = {
                str(n): codec.encode(one.exchange(state.model_for(state.audience(str(n)))))
                for n, one in enumerate(self.pipelines)
            }
            self.state = advance(state, replies)
        return [one.member.attacks for one in self.pipelines]


@pytest.mark.parametrize("timed", [True, False])
def test_undoing_one_accept_leaves_the_others(timed):
    pump = Pump(timed)
    [high], [low] = pump.event(flow=20), pump.event(flow=-20)
    for incident in high, low:
        pump.pipeline.accept(incident.id)
    assert pump.event(flow=20) == pump.event(flow=-20) == []
    pump.pipeline = restarted(pump.pipeline)
    pump.pipeline.undo(high.id)
    assert (len(pump.event(flow=-20)), len(pump.event(flow=20))) == (0, 1)


@pytest.mark.parametrize("timed", [True, False])
def test_so_it_does_however_many_incidents_have_come_since(timed, monkeypatch):
    monkeypatch.setattr(incidents, "RECENT", 1)
    monkeypatch.setattr(incidents, "DECIDED", 1)
    pump = Pump(timed)
    for shifts in {"flow": 20}, {"flow": -20}, {"bar": 20}, {"bar": -20}:
        [last] = pump.event(**shifts)
        pump.pipeline.accept(last.id)
    pump.pipeline.undo(last.id)
    assert (len(pump.event(flow=20)), len(pump.event(bar=-20))) == (0, 1)


@pytest.mark.parametrize("timed", [True, False])
def test_an_accepted_state_that_has_since_been_learnt_alarms_again_once_undone(timed):
    pump = Pump(timed)
    [step] = pump.send(300, bar=20)
    pump.pipeline.accept(step.id)
    assert pump.send(12_000, bar=20) == []
    pump.pipeline.undo(step.id)
    assert [one.reasons[0].column for one in pump.send(300, bar=20)] == ["bar"]
    pump.send(2000)
    assert not pump.pipeline.log.open


@pytest.mark.parametrize("day", [7.5, 9, 14])
def test_a_level_that_was_accepted_days_ago_alarms_again_once_undone(day):
    readings, pipeline = plant.site(day + 3), Pipeline()
    readings.loc[7 : day + 1, "bar"] += 2
    [step] = plant.incidents_in(plant.dated(readings.loc[:7.2]), pipeline)
    pipeline.accept(step.id)
    assert pipeline.feed(plant.dated(readings.loc[7.201:day])).events == []
    pipeline.undo(step.id)
    [again] = opened(pipeline.feed(plant.dated(readings.loc[day + 0.001 :])))
    assert again.reasons[0].column == "bar" and plant.days_of(again)[0] < day + 0.05
    assert not pipeline.log.open


def test_a_routine_is_undone_at_the_gateway_and_in_its_summary_until_it_is_accepted():
    def days_with_incidents(first, last):
        outcome = pipeline.feed(plant.dated(readings.loc[first + 0.001 : last]))
        return [int(plant.days_of(one)[0]) for one in opened(outcome)]

    def highest_flow():
        rounds.play(1)
        [part] = rounds.state.summaries["0"].profiles
        place = part.profile.columns.names.index("flow")
        return max(np.sinh(groups.limits[1, place]) for groups in part.groups)

    readings, [pipeline] = plant.site(36), (rounds := Rounds([Pipeline()])).pipelines
    readings.loc[(readings.index >= 5) & (readings.index * 24 // 3 % 8 == 2), "flow"] += 15
    [routine] = [
        one
        for one in plant.incidents_in(plant.dated(readings.loc[:10]), pipeline)
        if one.kind == "routine"
    ]
    assert days_with_incidents(10, 24) == [] and highest_flow() > 40
    pipeline.undo(routine.id)
    assert days_with_incidents(24, 33) == list(range(24, 33)) and highest_flow() < 40
    pipeline.accept(routine.id)
    assert days_with_incidents(33, 36) == []


@pytest.mark.parametrize("times", [0.3, 2.7, 10])
@pytest.mark.parametrize("shift", [6, 20])
def test_an_accepted_event_stays_quiet_however_long_it_lasts(shift, times):
    pump = Pump()
    [event] = pump.event(150, flow=shift)
    pump.pipeline.accept(event.id)
    assert "anomaly" not in [one.kind for one in pump.event(int(150 * times), flow=shift)]


@pytest.mark.parametrize("times", [2.7, 8])
def test_so_does_one_of_hours(times):
    readings, pipeline = plant.site(12), Pipeline()
    readings.loc[7.2:7.25, "bar"] += 1
    readings.loc[10.4 : 10.4 + 0.05 * times, "bar"] += 1
    [event] = plant.incidents_in(plant.dated(readings.loc[:9]), pipeline)
    pipeline.accept(event.id)
    assert pipeline.feed(plant.dated(readings.loc[9.001:])).events == []


def test_labelling_an_accepted_incident_takes_back_the_accept():
    pump = Pump()
    [event] = pump.event(flow=20)
    pump.pipeline.accept(event.id)
    assert pump.pipeline.label(event.id, "theft").decision.action == "label"
    assert len(pump.event(flow=20)) == 1


def test_a_label_is_corrected_and_then_undone_in_the_whole_fleet():
    first, second, _ = (rounds := Rounds(fleet())).pipelines
    [flood] = opened(feed(first, floods(100, 8)))
    first.label(flood.id, "flod")
    assert rounds.play(8) == [["flod"]] * 3
    first.label(flood.id, "flood")
    assert rounds.play(12) == [["flood"]] * 3
    first.undo(flood.id)
    assert rounds.play(5) == [[]] * 3
    assert rounds.state.summaries["0"].health.incidents == {"anomaly": 1}
    assert [one.attack for one in opened(feed(second, floods(50, 9)))] == [None]


def test_undoing_a_label_keeps_the_rows_of_others_with_that_name():
    [pipeline] = (rounds := Rounds(fleet(1))).pipelines
    for centre in (2, 0, 0, 0), (0, 0, -3, 0):
        [incident] = opened(feed(pipeline, rows(100, 8, centre)))
        pipeline.label(incident.id, "flood")
        feed(pipeline, rows(300, 9))
    rounds.play(3)
    pipeline.undo(incident.id)
    [state] = [one.labelled for one in pipeline.member.profiles.values() if one.labelled]
    kept = state.waiting[state.waiting.classes == state.classes.index("flood")].vectors
    assert len(kept) >= 100
    assert kept.min() > -1


def test_what_was_shared_because_of_an_accept_leaves_the_summary():
    [pipeline] = (rounds := Rounds(fleet(1))).pipelines

    def highest():
        rounds.play(1)
        [part] = rounds.state.summaries["0"].profiles
        return max(groups.limits.max() for groups in part.groups)

    [flood] = opened(feed(pipeline, floods(100, 8)))
    pipeline.accept(flood.id)
    feed(pipeline, floods(8000, 9))
    rounds.play(3)
    assert highest() > 1
    pipeline.undo(flood.id)
    rounds.play(2)
    assert len(opened(feed(pipeline, floods(100, 11)))) == 1
    feed(pipeline, rows(1000, 10))
    assert highest() < 1
    rounds.play(4)
    assert len(opened(feed(pipeline, floods(100, 12)))) == 1
    assert pipeline.member.views(next(pipeline.detectors()).profile)


@pytest.mark.parametrize("action", [MUTE, RETIRE, "accept"])
def test_a_silent_device_is_left_alone_until_it_reports_or_that_is_undone(action):
    pipeline = Pump().pipeline
    [(_, silence)] = pipeline.tick(START + 4000)
    assert [change for change, _ in pipeline.decide(Decision(action, silence.id))] == ["closed"]
    pipeline = restarted(pipeline)
    assert pipeline.tick(START + 90_000) == [] and list(pipeline.log.muted) == [""]
    pipeline.undo(silence.id)
    [(_, again)] = pipeline.tick(START + 90_001)
    assert (again.kind, again.start) == ("silence", silence.start)

    pipeline.decide(Decision(action, again.id))
    assert pipeline.feed(batch_of(healthy(50), first=100_000)).events == []
    assert [one.kind for _, one in pipeline.tick(START + 400_000)] == ["silence"]


def test_retiring_a_device_closes_all_its_incidents():
    pump = Pump()
    [fault] = pump.send(100, bar=20)
    pump.pipeline.tick(START + 4000)
    assert len(pump.pipeline.decide(Decision(RETIRE, fault.id))) == 2
    assert not pump.pipeline.log.open


def test_a_decision_that_does_not_suit_is_refused_and_the_earlier_one_stays():
    pump = Pump()
    [event] = pump.event(flow=20)
    with pytest.raises(ValueError, match="nothing to undo"):
        pump.pipeline.undo(event.id)
    pump.pipeline.accept(event.id)
    for decision in Decision(MUTE, event.id), Decision("label", event.id, "normal"):
        with pytest.raises(ValueError, match=r"only an open silence|names no attack"):
            pump.pipeline.decide(decision)
    assert pump.event(flow=20) == []


def test_a_decision_can_be_undone_long_after_its_incident_has_ceased_to_be_recent(monkeypatch):
    monkeypatch.setattr(incidents, "RECENT", 1)
    pump = Pump()
    [event] = pump.event(flow=20)
    pump.pipeline.accept(event.id)
    assert len(pump.event(bar=20) + pump.event(temp=20)) == 2
    pump.pipeline.undo(event.id)
    assert len(pump.event(flow=20)) == 1
    assert pump.pipeline.log.by_class() == {"anomaly": 4}


def test_being_open_and_long_counts_in_the_ranking():
    def incident(kind, seconds, is_open, **more):
        return incidents.Incident(kind, "", START, START + seconds, 0, 9, is_open=is_open, **more)

    ranked = [
        incident("anomaly", 30, False, alarms=3, score=0.6),
        incident("anomaly", 60, False, alarms=3, score=0.6),
        incident("anomaly", 90, False, alarms=90, score=0.9),
        incident("silence", 600, True),
        incident("silence", 86_400, True),
    ]
    assert np.all(np.diff([one.priority for one in ranked]) > 0)


@pytest.mark.parametrize("timed", [True, False])
@settings(max_examples=5)
@given(
    st.lists(
        st.tuples(st.sampled_from(["accept", "label", "undo"]), st.integers(1, 700)),
        min_size=3,
        max_size=8,
    )
)
def test_no_run_of_decisions_loses_a_row_or_outlasts_its_undo(timed, steps):
    pump = Pump(timed)
    [event] = pump.send(100, bar=20)
    for action, n_rows in [*steps, ("undo", 1)]:
        with suppress(ValueError):  # there may be nothing to undo
            pump.pipeline.decide(Decision(action, event.id, "leak" * (action == "label")))
        pump.send(n_rows, bar=20)
    pump.send(1500)
    assert (len(pump.event(bar=20)), pump.pipeline.refused) == (1, {})
