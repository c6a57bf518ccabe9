"""A network's hosts on the pages: their lanes, their peers, and muting one."""

from playwright.sync_api import expect

from fedgrav.dashboard.gateway import GatewayPages
from tests.gateway.conftest import Site
from tests.hosts.traffic import DAY, HOUR, Log
from tests.pages.test_report import run
from tests.rig import until

CAMERA, LOCK, CLOUD, STRANGER = "192.168.0.7", "192.168.0.8", "198.18.0.1", "203.0.113.9"


def network(path):
    """On the third day the camera begins to call a stranger, and the lock goes silent."""
    log = Log(3)
    log.device(CAMERA, CLOUD)
    log.device(LOCK, CLOUD, end=2.2 * DAY)
    log.add(log.every(60, start=2 * DAY + 20 * HOUR), CAMERA, STRANGER, 8443)
    return log.write(path)


def test_a_report_shows_an_incidents_peers_and_a_hosts_own(visit, tmp_path):
    run("detect", network(tmp_path / "conn.log"), "--out", tmp_path)
    tab = visit(f"{(tmp_path / 'report.html').as_uri()}#q={STRANGER}")
    tab.locator("summary").click()
    expect(tab.locator("details[open] tbody th")).to_have_text(f"{STRANGER}:8443/tcp")
    expect(tab.locator("details[open]")).to_contain_text(f"from {CAMERA} to {STRANGER} port 8443")
    tab.get_by_role("link", name="View the device").click()
    expect(tab.locator("#view")).to_contain_text(f"{CLOUD}:443/tcp")
    assert tab.errors == []


def test_a_muted_host_shows_as_such_and_is_missed_again_once_that_is_undone(tmp_path):
    def states():
        return {lane.name: lane.state for lane in pages.page().heat_map.lanes}

    def silences():
        return [one for one in site.view.incidents(only_open=True) if one["kind"] == "silence"]

    site = Site(tmp_path / "state").start(follow=[path := network(tmp_path / "conn.log")])
    try:
        pages, lines = GatewayPages(site.state), path.read_text().splitlines()
        site.status(lambda status: status["rows"] == len(lines) - 4 and status["hosts"] >= 2)
        until(lambda: states().items() >= {CAMERA: "open incident", LOCK: "silent"}.items())
        [peers] = pages.page(device=CAMERA).views[CAMERA].parts
        assert f"{CLOUD}:443/tcp" in [row[0] for row in peers.rows]

        [silence] = silences()
        site.control.mute(silence["id"])
        assert states()[LOCK] == "muted"
        site.control.undo(silence["id"])
        time, *rest = lines[-1].split("\t")
        with path.open("a") as file:
            print(float(time) + 600, *rest, sep="\t", file=file)
        assert [one["device"] for one in until(silences)] == [LOCK]
    finally:
        site.stop()
