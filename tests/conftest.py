import gc
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from fedgrav.cli import main

os.environ |= {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Spinning threads would take the cores from other tests.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # `fedgrav`, `flwr` and `python` are this installation's.
    "PATH": os.pathsep.join(
        [sysconfig.get_path("scripts"), *os.get_exec_path(), "/usr/sbin", "/sbin"]
    ),
}

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Kernels are compiled by the first two while the next need few. Then come the tests that wait.
FIRST = ["cli/test_simulate", "classifier/test_estimators", "sources/"]
FIRST += ["test_examples", "dashboard/", "deploy/", "gateway/", "test_docs", "pages/", "detection/"]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays, so the garbage collector need not look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    def rank(item):
        name = item.nodeid.removeprefix("tests/")
        return next((k for k, start in enumerate(FIRST) if name.startswith(start)), len(FIRST))

    items.sort(key=rank)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def fedgrav(monkeypatch, capsys, tmp_path):
    """Runs a command in this process, in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fedgrav", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def program():
    """Finds a system program. Without it a test is skipped for a user, and fails in CI."""

    def find(name):
        path = shutil.which(name)
        if not path:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"install {name} to run this")
        return path

    return find


@pytest.fixture(scope="session")
def offline(program):
    """The start of a command that runs with loopback as its only network."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    # With a process namespace too, nothing that the command starts can outlive it.
    unshare = [program("unshare"), *user, "--net", "--pid", "--kill-child", "--mount-proc"]
    start = [*unshare, "sh", "-c", f'{program("ip")} link set lo up && "$@"', "sh"]
    if subprocess.run([*start, "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this needs network namespaces")
    return start


@pytest.fixture(scope="session")
def not_root(offline, program):
    """The start of a command that runs as an ordinary user, whoever runs the tests."""
    return [program("unshare"), "--map-user=1000", "--map-group=1000"]


@pytest.fixture
def run_offline(offline, not_root, tmp_path):
    """Runs a program in a scratch folder that is also its home, and gives what it prints."""
    (tmp_path / "ray_bootstrap_config.yaml").touch()  # or Ray looks for a cloud to report

    def run(*command, as_root=False):
        home = {"HOME": str(tmp_path), "FLWR_HOME": str(tmp_path / "flwr")}
        done = subprocess.run(
            [*offline, *([] if as_root else not_root), *command],
            cwd=tmp_path,
            env=os.environ | home,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def samples(tmp_path, monkeypatch, pytestconfig):
    """The examples' freezers.csv and flows.csv, in the scratch folder."""
    monkeypatch.chdir(tmp_path)
    runpy.run_path(pytestconfig.rootpath / "examples/sample_data.py")


@pytest.fixture
def few_flows(samples):
    """As `samples`, with only the first fifth of flows.csv."""
    flows = Path("flows.csv")
    flows.write_text("".join(flows.read_text().splitlines(keepends=True)[:6001]))


@pytest.fixture(scope="module")
def browser(program):
    """It ends with its module, since Playwright holds the thread's event loop."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=45_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def visit(browser):
    """Opens an address. The tab has the lists `errors`, of its console, and `requests`."""
    contexts = []

    def open_tab(address, **options):
        contexts.append(browser.new_context(**options))
        tab = contexts[-1].new_page()
        tab.set_default_timeout(60_000)
        tab.errors, tab.requests = [], []
        tab.on("console", lambda line: line.type == "error" and tab.errors.append(line.text))
        tab.on("pageerror", lambda error: tab.errors.append(str(error)))
        tab.on("request", lambda request: tab.requests.append(request.url))
        tab.goto(address)
        return tab

    yield open_tab
    for context in contexts:
        context.close()
