"""The real ServerApp and host, over a Grid in this process."""

import threading
from contextlib import nullcontext

import numpy as np
import pytest
from flwr.proto.node_pb2 import NodeInfo
from prometheus_client import CollectorRegistry

from fedgrav import Detector
from fedgrav.deploy import history
from fedgrav.deploy.history import ServerHistory
from fedgrav.deploy.hooks import FleetHooks
from fedgrav.deploy.metrics import FleetMetrics
from fedgrav.federation.client.client import FederationClient
from fedgrav.federation.flower.client import client_app
from fedgrav.federation.flower.local import FIRST_NODE, LocalGrid
from fedgrav.federation.flower.server import server_app
from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import Health, Summary
from fedgrav.storage import codec


class Site:
    name = "a"  # each claims it, to no effect

    def __init__(self, seed):
        self.detector = Detector(random_state=0).fit(np.random.default_rng(seed).random((600, 3)))
        self.member, self.models = FederationClient(), []

    def exchange(self, model):
        self.models.append(codec.decode(model, FleetModel))
        summary = self.member.exchange(self.models[-1], [self.detector.online_])
        return codec.encode(Summary(summary.profiles, Health(600, 1, 0, {"flood": 2}, 0, 0)))


class EnrolledGrid(LocalGrid):
    """Only the nodes in `online` are there, and the answers of those in `trouble` call it first."""

    def __init__(self):
        self.sites = {name: Site(seed) for seed, name in enumerate("abc")}
        self.online, self.trouble, self._senders = set(self.sites), {}, {}
        sites = list(self.sites.values())
        app = client_app(lambda node: nullcontext(sites[node.node_config["partition-id"]]))
        super().__init__(app, len(sites))

    def get_nodes(self):
        nodes = enumerate(self.sites, FIRST_NODE)
        return [NodeInfo(node_id=node, name=name) for node, name in nodes if name in self.online]

    def push_messages(self, messages):
        ids = super().push_messages(messages)
        for id_, message in zip(ids, messages, strict=True):
            self._senders[id_] = list(self.sites)[message.metadata.dst_node_id - FIRST_NODE]
        return ids

    def pull_messages(self, message_ids):
        for id_ in message_ids:
            self.trouble.get(self._senders[id_], lambda: None)()
        return super().pull_messages(message_ids)


@pytest.fixture
def grid():
    return EnrolledGrid()


@pytest.fixture
def run(fleet, grid):
    """Plays some rounds as one run, and gives the history."""

    def play(rounds, deadline=60, pause=0, after_round=lambda: None):
        host, left = FleetHooks(fleet), iter(range(rounds, 0, -1))
        host.deadline, host.goes_on = deadline, lambda _: next(left, False)
        host.pause = lambda _: after_round() or pause
        grid.serve(server_app(lambda *_: [host]))
        return ServerHistory(fleet.root)

    return play


def test_a_new_run_goes_on_from_the_checkpoint_under_the_enrolled_names(run, grid):
    run(3)
    kept = run(1)

    assert [one.model_round for one in kept.rounds()] == [1, 2, 3, 4]
    assert grid.sites["b"].models[-1].profiles[0].published
    assert set(kept.state().summaries) == set("abc")
    assert kept.state().positions == {"a": (52, 4)}
    assert [one.health.rows for one in kept.gateways()] == [600] * 3


def test_too_few_answers_leave_the_model_as_it_is_until_the_absent_are_given_up(run, grid):
    run(1)
    grid.online = {"a"}
    rounds = run(11).rounds()

    assert [one.had_quorum for one in rounds] == [True] + [False] * 10 + [True]
    assert [one.model_round for one in rounds] == [1] * 11 + [2]


def test_a_removed_gateway_is_forgotten_even_if_it_still_answers(run, fleet):
    run(2)
    fleet.remove("c")
    kept = run(1)

    assert set(kept.state().summaries) == {one.name for one in kept.gateways()} == {"a", "b"}


def test_a_gateway_that_joins_between_rounds_has_the_model_before_the_next(run, grid):
    grid.online = {"a", "b"}
    run(3)
    kept = run(1, pause=3, after_round=lambda: grid.online.add("c"))

    assert [bool(model.profiles) for model in grid.sites["c"].models] == [False, True]
    assert grid.sites["c"].models[-1].profiles[0].published
    assert kept.rounds()[-1].answered == 2


def test_an_answer_that_hangs_halfway_holds_up_neither_the_round_nor_the_others(run, grid):
    run(1)
    over = threading.Event()
    grid.trouble["c"] = over.wait
    last = run(1, deadline=3).rounds()[-1]
    over.set()

    assert (last.answered, last.had_quorum) == (2, True)
    assert last.failures == {"c": "it did not answer in time"}


def test_a_bad_answer_is_laid_at_its_gateways_door(run, grid):
    grid.sites["b"].exchange = lambda _: b"nonsense"
    grid.trouble["c"] = lambda: int("not a message")
    a, b, c = run(1).gateways()

    assert (a.problem, b.problem) == ("", "not a fedgrav Summary")
    assert "lost" in c.problem and not (b.last_contact or c.last_contact)


def test_a_damaged_checkpoint_is_set_aside_and_the_model_rebuilt(run, fleet):
    run(2)
    fleet.checkpoint.write_bytes(fleet.checkpoint.read_bytes()[:-9])
    kept = run(2)

    assert "damaged" in kept.rounds()[2].note and not kept.rounds()[3].note
    assert kept.state().round == 4 and kept.state().profiles[0].published


def test_a_newer_fedgravs_checkpoint_is_refused_by_name_and_left_as_it_is(run, fleet):
    history = run(2)
    history.check_versions()
    newer = fleet.checkpoint.read_bytes().replace(b"FleetState 2", b"FleetState 3", 1)
    fleet.checkpoint.write_bytes(newer)
    for start in history.check_versions, lambda: run(1):
        with pytest.raises(codec.VersionError, match="checkpoint is from a newer fedgrav"):
            start()
    assert fleet.checkpoint.read_bytes() == newer


def test_a_second_run_is_kept_out(fleet):
    first = FleetHooks(fleet)
    with pytest.raises(ValueError, match="another run"):
        FleetHooks(fleet)
    first.run_ended(None)


def test_the_history_is_bounded_and_exported(run, fleet, monkeypatch):
    monkeypatch.setattr(history, "KEPT_ROUNDS", 2)
    kept, registry = run(4), CollectorRegistry()
    registry.register(FleetMetrics(kept))

    assert {one.number for one in kept.rounds()} == {one.round for one in kept.contacts()} == {3, 4}
    assert registry.get_sample_value("fedgrav_fleet_rounds_total") == 4
    labels = {"gateway": "b", "class": "flood"}
    assert registry.get_sample_value("fedgrav_gateway_incidents", labels) == 2
