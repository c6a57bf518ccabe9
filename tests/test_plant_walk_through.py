"""The commands of docs/plant.md, as they are written."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/plant.md").read_text()

# After a command that has the first words, a reader waits until the test succeeds.
WAITS = {
    "mosquitto -c": "grep -q 'mosquitto .* running' ../log",
    "receiver.py": "grep -q 'Waiting for alerts' ../log",
    "gateway=$!": "grep -q 'watching plant/#' ../log",
    "publish.py": "grep -q 'Closed: plant/meat' ../log",
    "fedgrav dashboard": "grep -q 'The dashboard is at' ../log",
    "--join": "fedgrav summary --state site >/dev/null 2>&1",
}


def follow(text, run_offline, folder):
    """What the commands of the text print."""
    for name in "examples", "clients":
        (folder / name).symlink_to(ROOT / name)
    script = ["exec 3>&1 >log 2>&1", f"trap 'cat {folder}/log >&3' EXIT"]
    for block in re.findall("```sh\n(.*?)```", text, re.DOTALL):
        for line in block.replace("\\\n", "").splitlines():
            tests = [test for words, test in WAITS.items() if words in line]
            script += [
                line,
                *(f"until {one}; do ((SECONDS < 600)); sleep 1; done" for one in tests),
            ]
    return run_offline("bash", "-ec", "\n".join(script))


def test_from_a_file_to_a_decision_at_a_gateway(run_offline, program, tmp_path):
    program("mosquitto")
    printed = follow(PAGE.partition("## 4.")[0], run_offline, tmp_path)

    table = re.search("```\n(#.*?)```", PAGE, re.DOTALL)[1]
    assert re.findall(r"(?m)^\d  .{38}", printed) == re.findall(r"(?m)^\d  .{38}", table)
    for words in "nothing is wrong", "Opened: plant/fish: current_a is stuck", "dairy [door-open]":
        assert words in printed


@pytest.mark.slow
def test_and_on_into_a_fleet(run_offline, program, tmp_path):
    program("mosquitto"), program("nginx")
    printed = follow(PAGE, run_offline, tmp_path)
    assert "joining the fleet at 127.0.0.1:9443 as shop-1" in printed and "rows: 8900" in printed
