"""The server's child processes: the SuperLink, the ServerApps, and nginx in front of them."""

import secrets
import signal
import sys
from collections.abc import Mapping
from contextlib import ExitStack, closing
from importlib import metadata
from pathlib import Path

import tomli_w

from fedgrav.deploy import nginx
from fedgrav.deploy.addresses import Address
from fedgrav.deploy.children import Child
from fedgrav.deploy.files import write_private
from fedgrav.deploy.fleet import Fleet
from fedgrav.deploy.settings import Settings
from fedgrav.federation.flower.control import Control, ServerTasks


class FlowerProcesses:
    """Starts them, and has `stack` stop them. The SuperLink's state is in memory, and ends with it.

    Methods raise ConnectionError if a process has ended or does not answer.
    """

    def __init__(self, fleet: Fleet, settings: Settings, stack: ExitStack) -> None:
        self._fleet, self._settings, self._stack = fleet, settings, stack
        self._address = Address.spare()
        self._children: dict[str, Child] = {}
        self._admitted: Mapping[str, str] | None = None
        self._apps: dict[Path, Child] = {}  # by the file of its token
        secret, authority = secrets.token_hex(), fleet.authority.read_text()
        self.control = Control(self._start_superlink(secret), authority)
        self._tasks = ServerTasks(str(self._address), authority, secret)
        # These end first, since the SuperLink waits for its clients to go.
        stack.callback(self.control.close)
        stack.callback(self._tasks.close)
        stack.callback(lambda: self._close_apps(list(self._apps)))

    @property
    def age(self) -> float:
        return self._children["superlink"].age

    def check(self) -> None:
        for name, child in self._children.items():
            if child.has_ended():
                raise ConnectionError(f"{name} has ended; its log is {child.log}")

    def admit(self, names: Mapping[str, str]) -> None:
        """Let in these public keys, each under its name, and no others."""
        if names == self._admitted:
            return
        self.control.enrol(names)
        config = nginx.configure(self._fleet, self._settings, self._address, names)
        if self._admitted is None:
            self._start("nginx", ["nginx", "-p", str(config.parent), "-c", str(config)])
        else:
            self._children["nginx"].signal(signal.SIGHUP)
        self._admitted = names

    def submit(self) -> int:
        """Start a run of the fleet's app, and return its id."""
        return self.control.start(_write_app(self._fleet))

    def start_waiting_app(self) -> None:
        """Flower's SuperExec would put the app's token in a command line, for any user to read."""
        self._close_apps([file for file, app in self._apps.items() if app.has_ended()])
        if token := self._tasks.claim():
            self._fleet.apps.mkdir(0o700, exist_ok=True)
            file = write_private(self._fleet.apps / f"{secrets.token_hex(4)}.token", token)
            options = {
                "--runtime-api-address": self._address,
                "--root-certificates": self._fleet.authority,
                "--token-file": file,
            }
            log = self._fleet.root / "serverapp.log"
            self._apps[file] = Child(["flwr-serverapp", *_as_flags(options)], log)

    def _close_apps(self, token_files: list[Path]) -> None:
        for file in token_files:
            self._apps.pop(file).close()
            file.unlink()

    def _start_superlink(self, task_secret: str) -> str:
        """Gives the address of its control API, which holds a secret."""
        fleet, secret = self._fleet, secrets.token_hex(16)
        secret_file = write_private(fleet.flower / "control.secret", secret)
        command = [sys.executable, "-Pm", "fedgrav.federation.flower.superlink", str(secret_file)]
        options = {
            "--host": self._address.host,
            "--port": self._address.port,
            "--ssl-ca-certfile": fleet.authority,
            "--ssl-certfile": fleet.certificate,
            "--ssl-keyfile": fleet.key,
            "--isolation": "process",
            "--superexec-auth-secret-file": write_private(
                fleet.flower / "superexec.secret", task_secret
            ),
        }
        switches = "--enable-supernode-auth", "--disable-runtime-dependency-installation"
        self._start("superlink", [*command, *switches, *_as_flags(options)])
        # For whoever runs `flwr` with this folder as FLWR_HOME.
        address = f"{self._address}/{secret}"
        connection = {"address": address, "root-certificates": str(fleet.authority)}
        config = {"superlink": {"default": "fleet", "fleet": connection}}
        write_private(fleet.flower / "config.toml", tomli_w.dumps(config))
        return address

    def _start(self, name: str, command: list[str]) -> None:
        child = Child(command, self._fleet.root / f"{name}.log")
        self._children[name] = self._stack.enter_context(closing(child))


def _as_flags(options: Mapping[str, object]) -> list[str]:
    return [f"{name}={value}" for name, value in options.items()]


def _write_app(fleet: Fleet) -> Path:
    """A Flower app with no code: it only names the installed one."""
    components = {"serverapp": "fedgrav.deploy.hooks:app", "clientapp": "fedgrav.deploy.relay:app"}
    app = {"publisher": "fedgrav", "components": components, "config": {"state": str(fleet.root)}}
    project = {"name": "fedgrav-fleet", "version": metadata.version("fedgrav")}
    fleet.app.mkdir(0o700, exist_ok=True)
    text = tomli_w.dumps({"project": project, "tool": {"flwr": {"app": app}}})
    return write_private(fleet.app / "pyproject.toml", text).parent
