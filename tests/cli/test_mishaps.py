"""Ctrl-C, closed pipes, taken ports, and a user who may write to little."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from fedgrav.cli import commands
from fedgrav.deploy.addresses import Address
from fedgrav.deploy.fleet import Fleet
from tests.deploy.rig import until

INTERRUPTED = 130, "fedgrav: interrupted\n"


@pytest.fixture
def start(tmp_path):
    """Starts a command with buffered output and Ctrl-C in force, as from a terminal."""
    started = []

    def begin(*command, stdout=subprocess.DEVNULL, **variables):
        started.append(
            subprocess.Popen(
                command,
                cwd=tmp_path,
                env=os.environ | {"PYTHONUNBUFFERED": ""} | variables,
                stdout=stdout,
                stderr=subprocess.PIPE,
                text=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        )
        return started[-1]

    yield begin
    for process in started:
        process.kill()


@pytest.fixture
def read_only_install(start, not_root, tmp_path):
    """Starts commands from a copy of the package. It comes with the user's cache folder."""
    install, cache = tmp_path / "install", tmp_path / "cache"
    package = Path(commands.__file__).parents[1]
    shutil.copytree(package, install / "fedgrav", ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run(["chmod", "-R", "a-w", install], check=True)
    variables = {"PYTHONPATH": str(install), "XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": ""}
    yield lambda *command: start(*not_root, "fedgrav", *command, **variables), cache
    subprocess.run(["chmod", "-R", "u+w", install], check=True)


def ending(process):
    complaint = process.communicate(timeout=300)[1]
    return process.returncode, complaint.removeprefix("\n")  # that ends the line with the ^C


@pytest.mark.parametrize(
    "command",
    ["demo", "detect in.csv", "gateway --state site --metrics none", "dashboard --state ."],
)
def test_ctrl_c_during_start_up_gets_one_line(start, command):
    process = start("fedgrav", *command.split())
    until(lambda: "numpy" in Path(f"/proc/{process.pid}/maps").read_text(), every=0.005)
    process.send_signal(signal.SIGINT)
    assert ending(process) == INTERRUPTED


def test_ctrl_c_while_a_read_only_install_compiles_gets_one_line(read_only_install):
    fedgrav, cache = read_only_install
    process = fedgrav("demo")
    until(lambda: any(cache.rglob("*.nbi")))
    process.send_signal(signal.SIGINT)
    assert ending(process) == INTERRUPTED


@pytest.mark.slow
def test_a_read_only_install_compiles_only_once(read_only_install):
    fedgrav, cache = read_only_install
    written = []
    for _ in range(2):
        assert ending(fedgrav("demo"))[0] == 0
        written.append({path: path.stat().st_mtime_ns for path in cache.rglob("*.nb?")})
    assert written[0] and written[0] == written[1]


@pytest.mark.parametrize(
    "mishandling",
    [
        "ctypes.CFUNCTYPE(None)(press)(); time.sleep(3600)",  # as when LLVM calls back
        "try: press()\n except BaseException: raise ImportError from None",  # as in a C extension
    ],
)
def test_ctrl_c_counts_whatever_a_library_makes_of_it(start, mishandling):
    code = f"""
import ctypes, signal, time
from fedgrav import cli
def press(): signal.raise_signal(signal.SIGINT)
def run():
 {mishandling}
cli._run = run
cli.main()
"""
    assert ending(start(sys.executable, "-c", code)) == INTERRUPTED


@pytest.mark.parametrize("command", ["--help", "fleet init", "detect freezers.csv --json"])
def test_a_closed_pipe_ends_a_command_quietly(start, samples, command):
    reader, writer = os.pipe()
    os.close(reader)
    process = start("fedgrav", *command.split(), stdout=writer)
    os.close(writer)
    assert ending(process) == (1, "")


def test_a_full_disk_gets_one_line(start):
    with Path("/dev/full").open("w") as full:
        status, complaint = ending(start("fedgrav", "fleet", "init", stdout=full))
    assert (status, complaint.count("\n")) == (1, 1)
    assert "make room" in complaint


@pytest.mark.parametrize(
    ("command", "advice"),
    [("demo --out shut", "not writable"), ("fleet init --state shut/fleet", "name another place")],
)
def test_a_folder_that_cannot_be_written_gets_one_line(start, not_root, tmp_path, command, advice):
    (tmp_path / "shut").mkdir(0o555)
    status, complaint = ending(start(*not_root, "fedgrav", *command.split()))
    assert status and complaint.count("\n") == 1
    assert advice in complaint


@pytest.mark.parametrize("key", ["address", "metrics"])
def test_a_taken_port_names_the_setting_to_change(fedgrav, program, monkeypatch, key):
    program("nginx")
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr("fedgrav.deploy.server.PORT_TRIES", 0)
    fleet = Fleet.create(Path("fleet"), Address.spare())
    with socket.create_server(("127.0.0.1", 0)) as holder:
        taken = Address(*holder.getsockname())
        settings = {"address": Address.spare(), key: taken}
        fleet.config.write_text("".join(f'{name} = "{at}"\n' for name, at in settings.items()))
        server = fedgrav("server")
        dashboard = fedgrav("dashboard", "--state", "fleet", "--listen", taken)

    assert server.status == dashboard.status == 1
    assert server.err.endswith(f"already in use; change `{key}` in {fleet.config}\n")
    assert dashboard.err.endswith("already in use; change --listen\n")
