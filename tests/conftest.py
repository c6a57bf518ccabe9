import os
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, settings

os.environ |= {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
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


@pytest.fixture(scope="session")
def program():
    """Finds a system program. Without it a test is skipped for a user, and fails in CI."""

    def find(name):
        path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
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


@pytest.fixture(scope="module")
def browser(program):
    """It ends with its module, since Playwright holds the thread's event loop."""
    from playwright.sync_api import sync_playwright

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
