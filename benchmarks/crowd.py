"""One gateway with 2,000 devices, under a cap on memory, and killed at work. It needs no data."""

import signal
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic_core import to_json

from benchmarks.gateway import site
from fedgrav.gateway.health import Health
from fedgrav.gateway.steps import Step
from fedgrav.gateway.store.database import Database
from fedgrav.gateway.store.folder import Folder
from fedgrav.gateway.store.journal import Journal
from fedgrav.pipeline.device import Device
from fedgrav.sources.batch import Batch, repeated_text
from fedgrav.storage import codec
from tests.rig import Gateway, Mosquitto, until

DEVICES = [f"plant/{number:04}" for number in range(2_000)]
YOUNG, MATURE = 420, 5_000  # readings, a minute apart
TURNS = 3
CAP_BYTES = 1_400_000_000  # of writable addresses, which include unused stacks and holes


class Crowd:
    """Devices that have `n_keys` and a history of `n_rows`, with their broker and gateway."""

    def __init__(self, broker: Mosquitto, gateway: Gateway, n_keys: int, n_rows: int) -> None:
        self.broker, self.gateway, self.n_rows = broker, gateway, n_rows
        self._keys = [f"sensor_{k}" for k in range(n_keys)]
        self._start = time.time() - 60 * (n_rows + 2 * TURNS)
        self._rng, self._n_sent = np.random.default_rng(0), 0

    def send_histories(self) -> None:
        """One device after another, over MQTT."""
        for number, device in enumerate(DEVICES):
            self._send([(device, minute) for minute in range(self.n_rows)])
            if not number % 20:
                self._catch_up(20 * self.n_rows)
        self._catch_up()

    def copy_histories(self) -> None:
        """One device learns its history, and the others get copies of its state."""
        self.gateway.stop()
        minutes, first = np.arange(self.n_rows), DEVICES[0]
        frame = pd.DataFrame(self._values(self.n_rows), columns=self._keys)
        batch = Batch(
            frame, minutes, self._start + 60.0 * minutes, repeated_text(first, len(frame))
        )
        with closing(Database(Folder(self.gateway.state).database)) as database:
            journal = Journal(database, Health())
            journal.take(Step(time.time(), batches=(batch,)))
            data = b"".join(codec.encode_parts(journal.pipeline.devices[first]))
            for name in DEVICES[1:]:
                renamed = data.replace(first.encode(), name.encode())
                device = codec.decode(renamed, Device, is_packed=False)
                journal.pager.places[name] = journal.pager.files.write(device, None)
                journal.pipeline.devices[name] = device.outlined()
            database.commit()
            journal.save()
        self.gateway.start()

    def measure(self) -> dict[str, float]:
        """All report in turn, and then again. The gateway is killed halfway through the second."""
        gateway, n_readings = self.gateway, TURNS * len(DEVICES)
        cpu, written = gateway.cpu_seconds, self._bytes_written()
        self._send_in_turn(self.n_rows)
        self._catch_up()
        found = {
            "ms a reading": 1000 * (gateway.cpu_seconds - cpu) / n_readings,
            "kB written a reading": (self._bytes_written() - written) / 1000 / n_readings,
        }
        self._send_in_turn(self.n_rows + TURNS)
        self._catch_up(n_readings // 2)
        peak = gateway.megabytes("VmHWM")
        gateway.stop(signal.SIGKILL)
        killed = time.monotonic()
        gateway.start()
        found |= {"restart, s": time.monotonic() - killed, "restart, CPU s": gateway.cpu_seconds}
        self._catch_up()
        status = gateway.view.status()
        assert (status["rows"], status["refused"]) == (self._n_sent, {}), status
        assert not status["warming_up"], status
        files = (path for path in gateway.state.rglob("*") if path.is_file())
        return found | {
            "MB at most": max(peak, gateway.megabytes("VmHWM")),
            "MB on disk": sum(path.stat().st_size for path in files) / 1e6,
        }

    def _values(self, n_rows: int) -> np.ndarray:
        return self._rng.normal(20, 1, (n_rows, len(self._keys))).round(2)

    def _send_in_turn(self, first: int) -> None:
        self._send([(device, first + turn) for turn in range(TURNS) for device in DEVICES])

    def _send(self, readings: list[tuple[str, int]]) -> None:
        """Each is a device and a minute."""
        self.broker.publish(
            (name, to_json(dict(zip(self._keys, row, strict=True), time=self._start + 60 * minute)))
            for (name, minute), row in zip(
                readings, self._values(len(readings)).tolist(), strict=True
            )
        )
        self._n_sent += len(readings)

    def _catch_up(self, n_behind: int = 0) -> None:
        def is_done() -> bool:
            assert self.gateway.process.poll() is None, self.gateway.log
            return self.gateway.view.status()["rows"] >= self._n_sent - n_behind

        until(is_done, 900, every=0.1)

    def _bytes_written(self) -> int:
        figures = Path(f"/proc/{self.gateway.process.pid}/io").read_text()
        return int(figures.partition("wchar:")[2].split()[0])


def _table(prepare: Callable[[Crowd], None], *sizes: tuple[int, int]) -> pd.DataFrame:
    records = {}
    for size in sizes:
        with site(["prlimit", f"--data={CAP_BYTES}"]) as ends:
            prepare(crowd := Crowd(*ends, *size))
            records[size] = crowd.measure()
    return pd.DataFrame(records).T.rename_axis(["keys", "readings learnt"])


def sent(data: Path) -> pd.DataFrame:
    """Each device warms up on readings of its own."""
    return _table(Crowd.send_histories, (20, YOUNG))


def copied(data: Path) -> pd.DataFrame:
    """Older and wider devices, which start as copies of one, since that is far quicker."""
    return _table(Crowd.copy_histories, (20, MATURE), (100, YOUNG))


TABLES = sent, copied
