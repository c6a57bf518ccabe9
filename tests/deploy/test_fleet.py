"""A real SuperLink, nginx, and three gateways with their SuperNodes."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def play(offline, program, pytestconfig):
    """Plays a scenario in namespaces of its own, and shows the logs if it fails."""
    for name in "nginx", "nsenter", "setpriv":
        program(name)

    def run(scenario):
        with tempfile.TemporaryDirectory() as folder:  # short enough for the gateways' sockets
            command = [*offline, sys.executable, "-m", "tests.deploy.scenarios", scenario, folder]
            status = subprocess.run(command, cwd=pytestconfig.rootpath, timeout=1800).returncode
            if status:
                for log in [*Path(folder).glob("*.out"), *Path(folder).rglob("*.log")]:
                    print(f"--- {log.relative_to(folder)}\n{log.read_text()[-3000:]}")
            return status

    return run


def test_a_fleet_forms_keeps_strangers_out_and_survives_its_server(play):
    assert play("short") == 0


@pytest.mark.slow
def test_the_server_hears_of_a_labelled_attack_and_runs_other_apps_alone(play):
    assert play("guests") == 0


@pytest.mark.slow
def test_another_gateways_fridge_does_not_excuse_a_thawing_freezer(play):
    assert play("thaw") == 0


@pytest.mark.slow
def test_federation_resumes_after_every_crash_and_a_partition(play):
    assert play("outages") == 0
