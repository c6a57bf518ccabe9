"""The one thread that changes anything: it takes a group, scores it, commits, then answers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from fedgrav.gateway.config import Config
from fedgrav.gateway.health import Health, log
from fedgrav.gateway.inputs.inbox import CAPACITY, DeviceQuery, Inbox, Undeliverable, Work
from fedgrav.gateway.inputs.intake import Group, Intake
from fedgrav.gateway.steps import Result, Step, describe_device
from fedgrav.gateway.store.budget import UNLIMITED, Budget
from fedgrav.gateway.store.database import Database, Unwritable
from fedgrav.gateway.store.journal import REPLAY_SECONDS, Journal
from fedgrav.gateway.store.records import Records
from fedgrav.gateway.store.set_aside import SetAside
from fedgrav.pipeline.assumptions import assumptions
from fedgrav.pipeline.pipeline import FAILED

LONGEST_GATHER = 0.2  # seconds
SHORTEST_ROUND = 0.01  # from one commit to the next, which spares a flash disk
TICK = 1.0
STALL = 5.0


class Engine:
    """Loads the stored state, and then works through the inbox.

    `is_listening` says whether readings can reach the gateway, so that a silence is a device's own.
    `on_events` is called when new events are durable.
    """

    def __init__(
        self,
        config: Config,
        database: Database,
        inbox: Inbox,
        health: Health,
        outputs: Sequence[str],
        budget: Budget = UNLIMITED,
    ) -> None:
        self.inbox, self._database, self._health = inbox, database, health
        self.is_listening: Callable[[], bool] = lambda: True
        self.on_events: Callable[[], None] = lambda: None
        self._journal = Journal(database, health, budget)
        self._pager = self._journal.pager
        self._pipeline, self._set_aside = self._journal.pipeline, SetAside(database)
        self.records = Records(database, self._pipeline, self._set_aside, outputs)
        self.records.correct(*self._journal.corrections)
        self._intake = Intake(
            config, database, self._pipeline, self._set_aside, lambda: self._pager.is_full
        )
        self.last_commit, self._next_tick = time.monotonic(), 0.0
        self._last_turn, self._was_listening = time.time(), True
        self._group_size = 1.0  # readings, after which a group takes no further item
        database.notes["timezone"] = config.timezone
        self._take(Step(self._last_turn, config.settings, resume=True))
        for decision in self.records.unmarked_accepts():
            self._take(Step(self._last_turn, decision=decision))

    def run(self) -> None:
        """Until the inbox says to stop, and then through all that it holds.

        Nobody would send a QoS 0 message again.
        """
        while not self.inbox.stopping.is_set():
            self.inbox.wait(0 if self._journal.is_saving or self._pager.unread else 0.2)
            time.sleep(max(self.last_commit + SHORTEST_ROUND - time.monotonic(), 0))
            self.inbox.wait_for_backlog()
            if len(self.inbox) or time.monotonic() > self._next_tick:
                self.turn()
            self._journal.save_some()
            if not len(self.inbox):
                self._pager.read_some(self._pipeline.devices)
        self.inbox.close()
        while len(self.inbox):
            self.turn()

    def turn(self) -> None:
        """Take one group from the inbox, all the way to its acknowledgement."""
        now = time.time()
        group = self._gather(now)
        self._resume_after_gap(now, bool(group.packets) or self.is_listening())
        self._score(group, now)
        for work, answer in group.requests:
            group.answers.append((answer, self._serve(work)))
        self._intake.flush()
        self._set_aside.flush()
        if group.requests or time.monotonic() > self._next_tick:
            self._tick(now)
        self._commit()
        if self.records.announce():
            self.on_events()
        group.release()

    def finish(self) -> None:
        """Leave a model file, so that the next start has nothing to replay."""
        self._refresh()
        self._commit()
        self._journal.save()
        self._commit()

    def _gather(self, now: float) -> Group:
        group, intake, deadline = Group(), self._intake, time.monotonic() + LONGEST_GATHER
        last_line = intake.line + self._group_size
        while intake.line < last_line and time.monotonic() < deadline:
            if (item := self.inbox.take()) is None:
                break
            intake.add(item, group, now)
        intake.complete(group)
        return group

    def _resume_after_gap(self, now: float, is_listening: bool) -> None:
        """Time in which the gateway stood still, or was not listening, is no device's silence.

        The wall clock also shows a suspended machine, and a clock that was set.
        """
        if abs(now - self._last_turn) > STALL or (is_listening and not self._was_listening):
            self._take(Step(now, resume=True))
        self._last_turn, self._was_listening = now, is_listening

    def _score(self, group: Group, now: float) -> None:
        """The next group is sized to take REPLAY_SECONDS at most, since a restart may repeat it.

        The size at most doubles, as the next devices may be on disk where these were not.
        """
        result, start = Result(), time.thread_time()
        if batches := tuple(group.batches):
            result = self._take(Step(now, batches=batches, is_full=self._pager.is_full))
            rate = sum(map(len, batches)) / max(time.thread_time() - start, 1e-6)
            self._group_size = min(max(rate * REPLAY_SECONDS, 1), 2 * self._group_size, CAPACITY)
        for batch in group.batches:
            try:
                self.records.readings(batch, result, now)
            except MemoryError:
                raise
            except Exception:
                log.exception("%d readings could not be stored", len(batch))
                self._set_aside.refuse(FAILED, "a batch that was scored", "", len(batch))
        outcomes = result.scores | result.refused if group.callers else {}
        for answer, lines in group.callers:
            own = [line if isinstance(line, str) else outcomes.get(line, FAILED) for line in lines]
            group.answers.append((answer, own))

    def _serve(self, work: Work) -> Result:
        if isinstance(work, DeviceQuery):
            return describe_device(work.device, self._pipeline)
        if isinstance(work, Undeliverable):
            self._set_aside.give_up(work.cause, work.output, work.event)
            return Result()
        if work.model:
            work = replace(work, devices=self._pager.next_for_exchange(self._pipeline.devices))
        result = self._take(work)
        if work.model and not result.error:
            attacks = self._pipeline.member.attacks
            news = {"round": work.model.round, "time": work.now, "attacks": attacks}
            self._database.notes["fleet"] = news
        return result

    def _take(self, step: Step) -> Result:
        result = self._journal.take(step)
        self.records.incidents(result)
        return result

    def _tick(self, now: float) -> None:
        self._next_tick = time.monotonic() + TICK
        if self._was_listening and (error := self._take(Step(now, tick=True)).error):
            self._health.report("silences", f"they cannot be looked for ({error})")
        else:
            self._health.clear("silences")
        self._pager.check()
        self._refresh()
        self._database.bound()
        self._database.notes |= {"updated": now, "problems": self._health.problems()}

    def _refresh(self) -> None:
        """Bring up to date what `status` and the dashboard show. Scoring goes on without it."""
        try:
            self._intake.forget(self.records.refresh())
            notices = self._health.notices() + self._pipeline.notices() + self._intake.notices()
            notices += self._pager.notices(self._pipeline.devices.values())
            self._database.notes["notices"] = notices + assumptions(self._pipeline.detectors())
            self._health.clear("status")
        except Exception:
            log.exception("the status could not be brought up to date")
            self._health.report("status", f"it is out of date ({FAILED})")

    def _commit(self) -> None:
        """With a full disk, hold everything and keep trying."""
        while True:
            try:
                self._database.commit()
                break
            except Unwritable as error:
                self._health.report("disk", f"{error}; readings wait at their source meanwhile")
                if self.inbox.stopping.wait(0.5):
                    raise
        self._health.clear("disk")
        self.last_commit = time.monotonic()
