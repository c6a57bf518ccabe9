"""Keeps the pipeline across crashes: a model file now and then, and every step since."""

import math
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from fedgrav.gateway.health import Health, log
from fedgrav.gateway.steps import Result, Step, apply
from fedgrav.gateway.store import entries, model_file
from fedgrav.gateway.store.database import Database, damaged
from fedgrav.gateway.store.numbering import Renumbering
from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.pipeline import FAILED
from fedgrav.sources.batch import Batch
from fedgrav.storage.codec import VersionError

SHORTEST_REPLAY = 5.0  # seconds of work that are not yet worth a model file
WORK_PER_SAVE = 30  # so that saving takes about a thirtieth of the work
MOST_BYTES = 1 << 25
RETRY = 30.0  # seconds after a failed save


class Journal:
    """Loads the last model file, and replays the steps since.

    The last two model files are kept, with the steps since the older, so one may be damaged.
    `corrections` are those of `Renumbering.finish`, for the caller to record.
    """

    def __init__(self, database: Database, health: Health) -> None:
        self._database, self._health = database, health
        self._work = self._save_time = self._not_before = 0.0
        self._bytes = self._saving = 0
        self._writer: model_file.Writer | None = None
        self.pipeline, self._saved = self._load()
        self._n = self._saved
        numbers = Renumbering(database, self.pipeline.log)
        self._replay(numbers)
        self.corrections = numbers.finish()
        if any(self.corrections):
            self._work = math.inf  # a model file is due, so that they need not be made again

    def take(self, step: Step) -> Result:
        """Take a step, and have the next commit record it."""
        if self._writer:
            named = (name for batch in step.batches for name in _devices(batch))
            self._write(self._writer.left if step.is_for_all else named)
        entry = entries.encode(step)
        self._database.put("journal", [(self._n + 1, entry)])
        self._database.notes["steps"] = self._n + 1
        return self._take(step, len(entry))

    @property
    def is_saving(self) -> bool:
        return self._writer is not None

    def save_some(self) -> None:
        """Go on with a model file, or begin one that is due. All steps must be committed."""
        is_long = self._work > max(SHORTEST_REPLAY, WORK_PER_SAVE * self._save_time)
        if self._writer:
            self._write(islice(self._writer.left, 1))
        elif (is_long or self._bytes > MOST_BYTES) and time.monotonic() > self._not_before:
            self._write(())

    def save(self) -> None:
        """Leave a whole model file of the present. All steps must be committed."""
        if self._writer:
            self._write(self._writer.left)
        if self._n > self._saved:
            self._write(self.pipeline.devices)

    def _write(self, devices: Iterable[str]) -> None:
        """Into the model file that is under way, or else a new one."""
        start = time.thread_time()
        try:
            if not self._writer:
                self._writer = model_file.Writer(self.pipeline, self._path(self._n))
                self._saving, self._save_time, self._work, self._bytes = self._n, 0, 0, 0
            self._writer.write(devices)
        except Exception as error:
            if not isinstance(error, OSError):
                log.exception("the model file could not be written")
            cause = getattr(error, "strerror", FAILED)
            self._health.report("model file", f"cannot be written ({cause}); will retry")
            self._writer, self._work, self._not_before = None, math.inf, time.monotonic() + RETRY
            return
        self._save_time += time.thread_time() - start
        if not self._writer.left:
            self._health.clear("model file")
            for number in self._numbers():
                if number < self._saved:
                    self._path(number).unlink()
            self._database.drop("journal", "n <= ?", [self._saved])
            self._writer, self._saved = None, self._saving

    def _take(self, step: Step, size: int) -> Result:
        start = time.thread_time()
        result = apply(step, self.pipeline)
        self._n, self._bytes = self._n + 1, self._bytes + size
        self._work += time.thread_time() - start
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
                pipeline = model_file.read(self._path(number)) if number else Pipeline()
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
        if self._n > self._saved:
            log.info("replayed %d steps that came after the last model file", self._n - self._saved)

    def _path(self, number: int) -> Path:
        return self._database.path.with_name(f"model-{number}.zip")

    def _numbers(self) -> list[int]:
        """Those of the model files, newest first."""
        names = (path.stem[6:] for path in self._database.path.parent.glob("model-*.zip"))
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def _devices(batch: Batch) -> Iterable[str]:
    return () if batch.devices is None else batch.devices.categories
