"""Keeps the brain across crashes: a model file now and then, and every step since."""

import math
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from fedgrav.gateway.health import Health, log
from fedgrav.gateway.state import Brain, Result, Step
from fedgrav.gateway.store import model_file
from fedgrav.gateway.store.database import Database, damaged
from fedgrav.storage import codec

SHORTEST_REPLAY = 5.0  # seconds of work that are not yet worth a model file
WORK_PER_SAVE = 30  # so that saving takes about a thirtieth of the work
MOST_BYTES = 1 << 25
RETRY = 30.0  # seconds after a failed save


class Journal:
    """The last two model files are kept, with the steps since the older, so one may be damaged."""

    def __init__(self, store: Database, health: Health) -> None:
        self._store, self._health = store, health
        self._work = self._save_time = self._not_before = 0.0
        self._bytes = self._saving = 0
        self._writer: model_file.Writer | None = None
        self.brain, self._saved = self._load()
        self._n = self._saved
        self._replay()

    def take(self, step: Step) -> Result:
        """Take a step, and have the store's next commit record it."""
        if self._writer:
            named = (name for rows in step.readings for name in rows.devices.values)
            self._write(self._writer.left if step.is_for_all else named)
        entry = codec.encode(step)
        self._store.put("journal", [(self._n + 1, entry)])
        self._store.notes["steps"] = self._n + 1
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
            self._write(self.brain.pipeline.devices)

    def _write(self, devices: Iterable[str]) -> None:
        """Into the model file that is under way, or else a new one."""
        start = time.thread_time()
        try:
            if not self._writer:
                self._writer = model_file.Writer(self.brain, self._path(self._n))
                self._saving, self._save_time, self._work, self._bytes = self._n, 0, 0, 0
            self._writer.write(devices)
        except OSError as error:
            self._health.report("model file", f"cannot be written ({error.strerror}); will retry")
            self._writer, self._work, self._not_before = None, math.inf, time.monotonic() + RETRY
            return
        self._save_time += time.thread_time() - start
        if not self._writer.left:
            self._health.clear("model file")
            for number in self._numbers():
                if number < self._saved:
                    self._path(number).unlink()
            self._store.drop("journal", "n <= ?", [self._saved])
            self._writer, self._saved = None, self._saving

    def _take(self, step: Step, size: int) -> Result:
        start = time.thread_time()
        result = self.brain.take(step)
        self._n, self._bytes = self._n + 1, self._bytes + size
        self._work += time.thread_time() - start
        return result

    def _load(self) -> tuple[Brain, int]:
        """The newest sound model file from which the journal leads on."""
        last = self._store.notes.get("steps", 0)
        first = next(self._store.ask("SELECT ifnull(min(n), ?) FROM journal", last + 1))[0]
        faults: dict[Path, ValueError] = {}
        for number in [*self._numbers(), 0]:
            if number < first - 1 or (faults and not number and not last):
                break
            try:
                brain = model_file.read(self._path(number)) if number else Brain()
            except ValueError as error:
                faults[self._path(number)] = error
                continue
            for path, fault in faults.items():
                log.warning("%s; it is set aside, and rebuilt from what came before", fault)
                path.replace(path.with_name("damaged-model"))
            return brain, number
        cause = next(iter(faults.values()), f"{self._store.path.parent} has lost its model files")
        raise ValueError(
            f"{cause}, and no older model can stand in. Restore the folder, or move it away to"
            " learn afresh"
        )

    def _replay(self) -> None:
        for number, entry in self._store.ask("SELECT * FROM journal WHERE n > ?", self._n):
            try:
                if number != self._n + 1:
                    raise ValueError("its journal has a gap")
                self._take(codec.decode(entry, Step), len(entry))
            except ValueError as error:
                raise damaged(self._store.path, error) from None
        if self._n > self._saved:
            log.info("replayed %d steps that came after the last model file", self._n - self._saved)

    def _path(self, number: int) -> Path:
        return self._store.path.with_name(f"model-{number}.zip")

    def _numbers(self) -> list[int]:
        """Those of the model files, newest first."""
        names = (path.stem[6:] for path in self._store.path.parent.glob("model-*.zip"))
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)
