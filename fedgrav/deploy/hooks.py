"""The server's side of a real fleet: the ServerApp that `fedgrav server` submits."""

import ctypes
import signal
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedgrav.deploy.fleet import Enrolment, Fleet
from fedgrav.deploy.history import Gateway, Round, ServerHistory, record
from fedgrav.deploy.settings import RUN_SECONDS
from fedgrav.federation.flower.nodes import Nodes
from fedgrav.federation.flower.server import ServerHooks, server_app
from fedgrav.federation.flower.transport import Replies
from fedgrav.federation.server.aggregation import vote
from fedgrav.federation.server.figures import profile_figures
from fedgrav.federation.server.rounds import FleetState, read_summary
from fedgrav.gateway.store.folder import locked
from fedgrav.storage import codec

SET_DEATH_SIGNAL = 1  # for Linux's prctl
DEADLINE_SHARE = 0.8
ACTIVE_ROUNDS = 10  # a gateway that is silent for longer no longer holds up the others
SPEED_UP = 10  # rounds are this much shorter while a model is in the making or a quorum is lacking
MAX_SHORT_ROUNDS = 40


class FleetHooks(ServerHooks):
    """Goes on from the last checkpoint, and leaves a new one after each round."""

    def __init__(self, fleet: Fleet) -> None:
        self._held = ExitStack()
        self._held.enter_context(locked(fleet.root / "run.lock", "another run serves this fleet"))
        self._fleet, self._history, self._settings = (
            fleet,
            ServerHistory(fleet.root),
            fleet.settings(),
        )
        self.deadline, self.aggregation = DEADLINE_SHARE * self._settings.round_seconds, vote
        self._last = self._history.last_round()
        self._gateways = {one.name: one for one in self._history.gateways()}
        self._run_start = self._round_start = time.monotonic()
        self._n_short, self._had_quorum, self._note = 0, False, ""

    def first_state(self) -> FleetState:
        state = FleetState(seed=0, round=self._last.model_round if self._last else 0)
        try:
            state = self._history.state() or state
        except codec.VersionError:
            raise
        except ValueError as error:
            kept = self._fleet.checkpoint.replace(self._fleet.checkpoint.with_suffix(".damaged"))
            self._note = f"{error}; it is now {kept.name}, and the model is being rebuilt"
        return _within(state, self._fleet.enrolled())

    def goes_on(self, state: FleetState) -> bool:
        self._round_start = time.monotonic()
        return self._round_start - self._run_start < RUN_SECONDS

    def admit(self, state: FleetState, replies: Replies) -> tuple[FleetState, Replies]:
        enrolled = self._fleet.enrolled()
        self._gateways = {
            name: replace(self._gateways.get(name, Gateway(name)), position=one.position)
            for name, one in enrolled.items()
        }
        payloads = {name: data for name, data in replies.payloads.items() if name in enrolled}
        failures = {name: why for name, why in replies.failures.items() if name in enrolled}
        return _within(state, enrolled), Replies(payloads, failures)

    def has_quorum(self, replies: Replies) -> bool:
        first = max(self._number - ACTIVE_ROUNDS, 1)
        heard = {name for name, one in self._gateways.items() if one.last_round >= first}
        needed = self._settings.quorum * len(heard | replies.payloads.keys())
        self._had_quorum = len(replies.payloads) >= max(needed, 1)
        return self._had_quorum

    def round_ended(self, state: FleetState, replies: Replies) -> None:
        codec.write(self._fleet.checkpoint, state)
        suspects, now = state.suspects, time.time()
        for name, one in self._gateways.items():
            problem, suspect = replies.failures.get(name, ""), suspects.get(name, "")
            one = replace(one, problem=problem, suspect=suspect)
            with suppress(KeyError, ValueError):  # it gave no summary, or a bad one
                data = replies.payloads[name]
                is_in_state = self._had_quorum and name not in state.refused
                summary = state.summaries[name] if is_in_state else read_summary(data)
                one = replace(one, health=summary.health, bytes_up=len(data))
                one = replace(one, last_contact=now, last_round=self._number)
            self._gateways[name] = one
        self._last = Round(
            number=self._number,
            model_round=state.round,
            time=now,
            seconds=time.monotonic() - self._round_start,
            answered=len(replies.payloads),
            had_quorum=self._had_quorum,
            bytes_up=sum(map(len, replies.payloads.values())),
            failures=replies.failures,
            suspects=suspects,
            profiles=profile_figures(state),
            note=self._note,
        )
        record(self._fleet.history, self._last, self._gateways)
        self._note = ""

    def pause(self, state: FleetState) -> float:
        is_building = state.awaits_calibration or any(p.classifier.descent for p in state.profiles)
        self._n_short = self._n_short + 1 if is_building or not self._had_quorum else 0
        length = self._settings.round_seconds / (
            SPEED_UP if 0 < self._n_short <= MAX_SHORT_ROUNDS else 1
        )
        return self._round_start + length - time.monotonic()

    def run_ended(self, state: FleetState) -> None:
        self._held.close()

    @property
    def _number(self) -> int:
        return self._last.number + 1 if self._last else 1


def _within(state: FleetState, enrolled: Mapping[str, Enrolment]) -> FleetState:
    for name in state.summaries.keys() - enrolled.keys():
        state = state.without(name)
    positions = {name: one.position for name, one in enrolled.items() if one.position}
    return replace(state, positions=positions)


def _open_runs(config: Mapping[str, Any], nodes: Nodes) -> list[FleetHooks]:
    # A run that outlived the server would keep the next one out.
    ctypes.CDLL(None).prctl(SET_DEATH_SIGNAL, signal.SIGKILL)
    return [FleetHooks(Fleet(Path(config["state"])))]


app = server_app(_open_runs)
