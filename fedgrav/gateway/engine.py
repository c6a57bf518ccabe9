"""The one thread that changes anything: it takes a group, scores it, commits, then answers."""

import ctypes
import time
from collections.abc import Callable, Sequence

from fedgrav.gateway.config import Config
from fedgrav.gateway.group import Group
from fedgrav.gateway.health import Health
from fedgrav.gateway.inputs.inbox import (
    CAPACITY,
    Connected,
    Inbox,
    Lines,
    Published,
    Request,
    Submitted,
    Undeliverable,
)
from fedgrav.gateway.inputs.intake import Intake
from fedgrav.gateway.state import Result, Step
from fedgrav.gateway.store.database import Database, Unwritable
from fedgrav.gateway.store.journal import Journal
from fedgrav.gateway.store.records import Records
from fedgrav.sources.readings import Reading, tabulate

LONGEST_GATHER = 0.2  # seconds
SHORTEST_ROUND = 0.01  # from one commit to the next, which spares a flash disk
TICK = 1.0
STALL = 5 * TICK

# A refit leaves holes in the heap, which glibc keeps until it is asked.
_give_back_memory = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)


class Engine:
    """`can_hear` says whether a device's silence is its own, and not the broker's."""

    def __init__(
        self, config: Config, store: Database, inbox: Inbox, health: Health, outputs: Sequence[str]
    ) -> None:
        self.inbox = inbox
        self.can_hear: Callable[[], bool] = lambda: True
        self.on_events: Callable[[], None] = lambda: None
        self.last_commit = time.monotonic()
        self._store, self._health = store, health
        self._journal = Journal(store, health)
        self._brain = self._journal.brain
        self.records = Records(store, self._brain, outputs)
        self._intake = Intake(config, store, self._brain.pipeline)
        self._line = store.notes.get("lines", self._brain.pipeline.n_rows)
        self._next_tick = 0.0
        self._last_turn, self._could_hear = time.time(), True
        self._journal.take(Step(time.time(), config.settings, resume=True))

    def run(self) -> None:
        """Until the inbox says to stop."""
        while not self.inbox.stopping.is_set():
            self.inbox.wait(0 if self._journal.is_saving else 0.2)
            time.sleep(max(self.last_commit + SHORTEST_ROUND - time.monotonic(), 0))
            self.inbox.let_fill()
            if len(self.inbox) or time.monotonic() > self._next_tick:
                self.turn()
            self._journal.save_some()

    def turn(self) -> None:
        now = time.time()
        group = self._gather(now)
        self._excuse_gap(now, self.can_hear())
        group.answer_askers(self._score(group, now) if group.readings or group.flows else Result())
        for work, answer in group.requests:
            if isinstance(work, Undeliverable):
                self._intake.counts["undelivered"] += 1
                self._intake.set_aside.add(work.cause, work.output, work.event)
            group.answers.append((answer, self._take(work) if isinstance(work, Step) else Result()))
        self._intake.flush()
        if group.requests or time.monotonic() > self._next_tick:
            self._tick(now)
        self._commit()
        if self.records.announce():
            self.on_events()
        group.release()

    def drain(self) -> None:
        """Take in what has already arrived, since nobody will send a QoS 0 message again."""
        for _ in range(len(self.inbox)):
            if len(self.inbox):
                self.turn()

    def finish(self) -> None:
        """Leave a model file, so that the next start has nothing to replay."""
        self.records.refresh()
        self._commit()
        self._journal.save()
        self._commit()

    def _gather(self, now: float) -> Group:
        group, intake, deadline = Group(), self._intake, time.monotonic() + LONGEST_GATHER
        last_line = self._line + CAPACITY
        while self._line < last_line and time.monotonic() < deadline:
            match item := self.inbox.take():
                case None:
                    break
                case Published():
                    self._number(intake.messages(item.messages, now), group.readings)
                    if ids := [one.packet_id for one in item.messages if one.packet_id]:
                        group.packets[item.connection] += ids
                case Submitted():
                    self._submit(item, group)
                case Lines():
                    intake.lines(item)
                    item.is_taken.set()
                    self._number(item.readings, group.flows if item.are_flows else group.readings)
                case Connected():
                    intake.connected(item)
                case Request():
                    group.requests.append(item)
        return group

    def _excuse_gap(self, now: float, can_hear: bool) -> None:
        """Time in which the gateway stood still, or could not hear, is no device's silence.

        The wall clock also shows a suspended machine, and a clock that was set.
        """
        if abs(now - self._last_turn) > STALL or (can_hear and not self._could_hear):
            self._take(Step(now, resume=True))
        self._last_turn, self._could_hear = now, can_hear

    def _number(self, readings: list[Reading], numbered: list[tuple[int, Reading]]) -> None:
        numbered += enumerate(readings, self._line + 1)
        self._line += len(readings)

    def _submit(self, item: Submitted, group: Group) -> None:
        lines: list[int | str] = []
        for device, moment, record in item.records:
            try:
                self._number([self._intake.record(device, moment, record)], group.readings)
                lines.append(self._line)
            except ValueError as error:
                self._intake.refuse(str(error), device)
                lines.append(str(error))
        group.askers.append((item.answer, lines))

    def _score(self, group: Group, now: float) -> Result:
        readings, flows = tuple(tabulate(group.readings)), tuple(tabulate(group.flows))
        result = self._take(Step(now, readings=readings, flows=flows))
        group.weed(result, self._brain.pipeline.devices)
        for cause, count in result.refused.items():
            self._intake.refuse(cause, "while scoring", count)
        self.records.readings(group.readings, result, now, are_flows=False)
        self.records.readings(group.flows, result, now, are_flows=True)
        self._intake.counts["rows"] += len(group.readings) + len(group.flows)
        self._store.notes["lines"] = self._line
        return result

    def _take(self, step: Step) -> Result:
        result = self._journal.take(step)
        self.records.incidents(result, is_accepted=step.accept is not None)
        if step.model and not result.error:
            attacks = self._brain.pipeline.member.attacks
            news = {"round": step.model.round, "time": step.now, "attacks": attacks}
            self._store.notes["fleet"] = news
        return result

    def _tick(self, now: float) -> None:
        self._next_tick = time.monotonic() + TICK
        if self._could_hear:
            self._take(Step(now, tick=True))
        self._intake.forget(self.records.refresh())
        self._store.bound()
        _give_back_memory(0)
        self._store.notes |= {"updated": now, "problems": self._health.problems()}
        self._store.notes["notices"] = self._health.notices()

    def _commit(self) -> None:
        """With a full disk, hold everything and keep trying."""
        while True:
            try:
                self._store.commit()
                break
            except Unwritable as error:
                self._health.report("disk", f"{error}; readings wait at their source meanwhile")
                if self.inbox.stopping.wait(0.5):
                    raise
        self._health.clear("disk")
        self.last_commit = time.monotonic()
