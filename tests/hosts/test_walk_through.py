"""The commands with which docs/networks.md begins."""

import json
import re


def test_the_walk_through_runs_as_written(run_offline, pytestconfig, tmp_path):
    (tmp_path / "examples").symlink_to(pytestconfig.rootpath / "examples")
    page = (pytestconfig.rootpath / "docs/networks.md").read_text()
    detect, gateway, decide = re.findall(r"```sh\n(.*?)\n```", page, re.DOTALL)
    wait = "until grep -qs 'incident 3 closed' events.json; do kill -0 $!; sleep 0.2; done"
    script = [detect, f"{gateway} >log 2>&1 &", wait, decide, "kill $!", "wait"]
    printed = run_offline("sh", "-ec", "\n".join(script))

    shown = re.search(r"```\n(#.*?)```", page, re.DOTALL)[1]
    assert set(shown.splitlines()) <= set(printed.splitlines())
    assert re.search(r"1 +accepted", printed) and "192.168.1.12 [mirai]: scan" in printed
    events = map(json.loads, (tmp_path / "events.json").read_text().splitlines())
    assert "203.0.113.7" in {event["destination"]["ip"] for event in events}
