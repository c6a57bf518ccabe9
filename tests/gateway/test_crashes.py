"""The real command, killed."""

import json
import random
import shlex
import signal
import threading
import time
from collections import Counter
from pathlib import Path

import httpx
import numpy as np
import pytest

from tests.rig import Gateway, free_port, until


class Load:
    """Publishes and logs numbered readings until stopped. The door always says the same."""

    def __init__(self, broker, log):
        self.broker, self.log, self.n_rounds = broker, log, 0
        self.publishing, self._stop = threading.Lock(), threading.Event()
        self.last_round = 0  # it idles from then on, so that a slow start piles up no more
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def _run(self):
        while not self._stop.wait(0.03):
            if self.n_rounds >= self.last_round:
                continue
            numbers = range(100 * self.n_rounds, 100 * self.n_rounds + 100)
            with self.publishing:
                pairs = [
                    (("plant/meter", {"turns": n + 0.5}), ("plant/door", "1")) for n in numbers
                ]
                self.broker.publish(message for pair in pairs for message in pair)
            if self.n_rounds % 20 == 19:
                self.log.rename(f"{self.log}.{self.n_rounds}")
            with self.log.open("a") as file:
                file.writelines(json.dumps({"turns": n + 0.5}) + "\n" for n in numbers)
            self.n_rounds += 1


@pytest.mark.parametrize("n_kills", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_every_reading_counts_once_through_kills_a_broker_restart_and_rotations(
    broker, tmp_path_factory, n_kills
):
    folder, chance = tmp_path_factory.mktemp("kill"), random.Random(n_kills)
    (log := folder / "meter.log").touch()
    (config := folder / "gateway.toml").write_text(f'follow = ["{log}"]')
    with Gateway(folder, "--mqtt", broker.url, "--topic", "plant/#", "--config", config) as gateway:
        bars = np.random.default_rng(0).normal(4, 0.1, 480) + 5 * (np.arange(480) >= 450)
        broker.publish(("plant/pump", {"bar": bar}) for bar in bars)
        gateway.wait_for_rows(480)
        with Load(broker, log) as load:
            for kill in range(n_kills):
                load.last_round = load.n_rounds + 50
                time.sleep(chance.uniform(0.05, 1.5))
                if kill == n_kills // 2:
                    with load.publishing:
                        broker.stop()
                        broker.start()
                    load.last_round += 30
                    time.sleep(chance.uniform(1, 1.5))
                gateway.stop(signal.SIGKILL)
                gateway.start(wait=kill % 5 != 3)  # some are killed as they start
        n_each = 100 * load.n_rounds
        broker.publish([("plant/pump", {"bar": 9.0})])
        until(lambda: len(gateway.view.readings("plant/pump")) == 481)
        gateway.wait_for_rows(481 + 3 * n_each)
        assert gateway.stop() == 0

    view, status = gateway.view, gateway.view.status()
    print({name: status[name] for name in ("rows", "redelivered")})
    assert (status["rows"], status["refused"]) == (481 + 3 * n_each, {})
    assert (status["lost_sessions"], status["file_gaps"]) == (0, 0)
    rows = {device["name"]: device["rows"] for device in view.devices()}
    assert rows == {"plant/pump": 481} | dict.fromkeys(
        ["plant/meter", "plant/door", log.name], n_each
    )
    for device in "plant/meter", log.name:
        stored = Counter(int(row["values"]["turns"]) for row in view.readings(device, limit=10**7))
        assert stored == Counter(range(n_each))
    (fault,) = (
        i for i in view.incidents() if (i["device"], i["kind"]) == ("plant/pump", "anomaly")
    )
    assert fault["open"] and fault["id"] == 1


@pytest.mark.usefixtures("offline")  # for its check that namespaces can be had
def test_a_full_disk_is_told_and_loses_nothing(broker, tmp_path_factory, program):
    folder, address = tmp_path_factory.mktemp("full"), f"127.0.0.1:{free_port()}"
    gateway = Gateway(folder, "--mqtt", broker.url, "--topic", "#", "--metrics", address)
    gateway.state.mkdir()
    mount = f'mount -t tmpfs -o size=16m small {shlex.quote(str(gateway.state))} && exec "$@"'
    gateway.command[:0] = [
        program("unshare"),
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        mount,
        "sh",
    ]

    def page(name):
        return httpx.get(f"http://{address}/{name}").text

    with gateway:
        filler = Path(f"/proc/{gateway.process.pid}/root{gateway.state}/filler")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(16 << 20))
        broker.publish(("door", "1") for _ in range(8000))
        until(lambda: "disk is full; readings wait at their source" in page("health"))
        assert "disk is full" in gateway.log
        filler.unlink()
        until(lambda: "fedgrav_rows_total 8000.0" in page("metrics"))
        assert page("health") == "ok\n"
        assert gateway.stop() == 0
