"""Processes that end when their supervisor does, however it ends."""

import os
import shutil
import signal
import subprocess
import sysconfig
import time
from contextlib import suppress
from pathlib import Path

STOP_SECONDS = 8
MAX_LOG_BYTES = 1 << 20

_PACKAGES = {"nginx": "nginx", "setpriv": "util-linux"}


def keep_flower_home(home: Path) -> None:
    """For this process and its children: no telemetry, no update check and no installs."""
    home.mkdir(0o700, exist_ok=True)
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ |= {
        "FLWR_HOME": str(home),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        "FLWR_LOG_LEVEL": "WARNING",
        "no_proxy": ",".join(filter(None, [direct, "127.0.0.1"])),
        # Flower starts its own programs by name, and they must be this installation's.
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path(), "/usr/sbin"]),
    }


def program(name: str) -> str:
    """Its path, or ValueError."""
    if not (path := shutil.which(name)):
        raise ValueError(f"{name} is missing; install the package {_PACKAGES.get(name, 'flwr')}")
    return path


class Child:
    """A program in a process group of its own, with its output in a file."""

    def __init__(self, command: list[str], log: Path) -> None:
        self.log, self._start = log, time.monotonic()
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [program("setpriv"), "--pdeathsig", "TERM", program(command[0]), *command[1:]],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=log.parent,
                umask=0o077,
                start_new_session=True,
            )

    @property
    def age(self) -> float:
        return time.monotonic() - self._start

    def has_ended(self) -> bool:
        """Each call also keeps the log short."""
        with suppress(FileNotFoundError):
            if self.log.stat().st_size > MAX_LOG_BYTES:
                self.log.write_bytes(self.log.read_bytes()[-MAX_LOG_BYTES // 4 :])
        return self._process.poll() is not None

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def close(self) -> None:
        """Stop it, and whatever it has left behind."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
