"""Keeps the pipeline across crashes: a model file now and then, and every step since."""

import math
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from fedgrav.gateway.health import Health, log
from fedgrav.gateway.steps import Result, Step, apply
from fedgrav.gateway.store import entries, model_file
from fedgrav.gateway.store.budget import UNLIMITED, Budget
from fedgrav.gateway.store.database import Database, damaged
from fedgrav.gateway.store.numbering import Renumbering
from fedgrav.gateway.store.pager import Pager
from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.pipeline import FAILED
from fedgrav.storage.codec import VersionError

REPLAY_SECONDS = 4.0  # of work, after which a model file is due, so that a restart is quick
MOST_BYTES = 1 << 25
RETRY = 30.0  # seconds after a failed save


class Journal:
    """Loads the last model file, and replays the steps since.

    The last two model files are kept, with the steps since the older, so one may be damaged.
    `corrections` are those of `Renumbering.finish`, for the caller to record.
    """

    def __init__(self, database: Database, health: Health, budget: Budget = UNLIMITED) -> None:
        self._database, self._health = database, health
        self._replay_seconds, self._bytes = 0.0, 0  # of the steps since a model file was begun
        self._save_seconds = 0.0  # that the next `save_some` may take
        self._n_saving = 0  # the step after which the writer's model file stands
        self._not_before = 0.0
        self._writer: model_file.Writer | None = None
        self.pager = Pager(database.path.with_name("devices"), budget, health)
        self.pipeline, self._n_saved = self._load()
        self.pipeline.pager, self.pager.before_change = self.pager, self._write_first
        self._n = self._n_saved
        numbers = Renumbering(database, self.pipeline.log)
        self._replay(numbers)
        self.pager.unread = list(self.pipeline.devices)
        self.pager.read_some(self.pipeline.devices)
        self.corrections = numbers.finish()
        if any(self.corrections):  # a model file is due, so that they need not be made again
            self._replay_seconds = math.inf

    def take(self, step: Step) -> Result:
        """Take a step, and have the next commit record it."""
        entry = entries.encode(step)
        self._database.put("journal", [(self._n + 1, entry)])
        self._database.notes["steps"] = self._n + 1
        return self._take(step, len(entry))

    @property
    def is_saving(self) -> bool:
        return self._writer is not None

    def save_some(self) -> None:
        """Go on with a model file, or begin one that is due. All steps must be committed.

        It takes as long as the steps since the last call did, so that it keeps up with a backlog.
        """
        is_due = self._replay_seconds > REPLAY_SECONDS or self._bytes > MOST_BYTES
        if is_due and not self._writer and time.monotonic() > self._not_before:
            self._write(())
        end, self._save_seconds = time.thread_time() + self._save_seconds, 0.0
        while self._writer:
            self._write(list(islice(self._writer.left, 1)))
            if time.thread_time() >= end:
                break

    def save(self) -> None:
        """Leave a whole model file of the present. All steps must be committed."""
        if self._writer:
            self._write(self._writer.left)
        if self._n > self._n_saved:
            self._write(self.pipeline.devices)

    def _write_first(self, devices: list[str]) -> None:
        if self._writer:
            self._write(devices)

    def _write(self, devices: Iterable[str]) -> None:
        """Into the model file that is under way, or else a new one."""
        try:
            if not self._writer:
                self._writer = model_file.Writer(self.pipeline, self.pager, self._path(self._n))
                self._n_saving, self._replay_seconds, self._bytes = self._n, 0, 0
            self._writer.write(devices)
        except Exception as error:
            if not isinstance(error, OSError):
                log.exception("the model file could not be written")
            cause = getattr(error, "strerror", FAILED)
            self._health.report("model file", f"cannot be written ({cause}); will retry")
            self._writer, self._replay_seconds = None, math.inf
            self._not_before = time.monotonic() + RETRY
            return
        if not self._writer.left:
            self._health.clear("model file")
            older, self._n_saved, self._writer = self._n_saved, self._n_saving, None
            self._database.drop("journal", "n <= ?", [older])
            self.pager.keep_only(self.pipeline.devices)
            with suppress(OSError, ValueError):  # then the files stay until the next time
                self._delete_files_before(older)

    def _delete_files_before(self, oldest: int) -> None:
        """Delete the earlier model files, and the devices' files that no later one names."""
        used = {place.file for place in self.pager.places.values()}
        for number in reversed(self._numbers()):
            if number < oldest:
                self._path(number).unlink()
            else:
                used |= model_file.device_files(self._path(number))
        self.pager.files.keep_only(used)

    def _take(self, step: Step, size: int) -> Result:
        start = time.thread_time()
        result = apply(step, self.pipeline)
        self._n, self._bytes = self._n + 1, self._bytes + size
        spent = time.thread_time() - start
        self._replay_seconds += spent
        self._save_seconds += spent
        return result

    def _load(self) -> tuple[Pipeline, int]:
        """The newest sound model file from which the journal leads on."""
        last = self._database.notes.get("steps", 0)
        first = next(self._database.ask("SELECT ifnull(min(n), ?) FROM journal", last + 1))[0]
        faults: dict[Path, ValueError] = {}
        for number in [*self._numbers(), 0]:
            if number < first - 1 or (faults and not number and not last):
                break
            try:
                pipeline = model_file.read(self._path(number), self.pager) if number else Pipeline()
            except VersionError:
                raise
            except ValueError as error:
                faults[self._path(number)] = error
                continue
            for path, fault in faults.items():
                log.warning("%s; it is set aside, and rebuilt from what came before", fault)
                path.replace(path.with_name("damaged-model"))
            return pipeline, number
        cause = next(
            iter(faults.values()), f"{self._database.path.parent} has lost its model files"
        )
        raise ValueError(
            f"{cause}, and no older model can stand in. Restore the folder, or move it away to"
            " learn afresh"
        )

    def _replay(self, numbers: Renumbering) -> None:
        for number, entry in self._database.ask("SELECT * FROM journal WHERE n > ?", self._n):
            try:
                if number != self._n + 1:
                    raise ValueError("its journal has a gap")
                step = entries.decode(entry)
            except VersionError as error:
                raise VersionError(self._database.path, error.found, error.own) from None
            except ValueError as error:
                raise damaged(self._database.path, error) from None
            if step.decision:
                numbers.prepare_for(step.decision.number)
            if (failure := self._take(step, len(entry)).error) and step.decision:
                log.warning("a decision in the journal has no effect: %s", failure)
        if self._n > self._n_saved:
            log.info(
                "replayed %d steps that came after the last model file", self._n - self._n_saved
            )

    def _path(self, number: int) -> Path:
        return self._database.path.with_name(f"model-{number}.zip")

    def _numbers(self) -> list[int]:
        """Those of the model files, newest first."""
        names = (path.name for path in self._database.path.parent.iterdir())
        found = (re.fullmatch(r"model-([0-9]+)\.zip", name) for name in names)
        return sorted((int(match[1]) for match in found if match), reverse=True)
