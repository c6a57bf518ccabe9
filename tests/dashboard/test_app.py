"""The server's page, and the guards."""

import re
import time
from contextlib import ExitStack, closing
from dataclasses import replace

import numba
import pytest
from fastapi.testclient import TestClient

from fedgrav import compiling
from fedgrav.dashboard.app import application
from fedgrav.deploy.addresses import Address
from fedgrav.deploy.fleet import Fleet
from fedgrav.deploy.history import Gateway, ProfileFigures, Round, record
from fedgrav.federation.messages.summary import Health
from fedgrav.gateway import gateway_pb2 as pb
from fedgrav.gateway.store.database import Database
from fedgrav.gateway.store.folder import Folder, locked
from tests.gateway.conftest import Site

TOKEN = "0123456789abcdef"
WELL = Health(900, 3, 0, {}, 7, 2)


@pytest.fixture
def fleet(tmp_path):
    return Fleet.create(tmp_path / "fleet", Address("localhost", 9443))


@pytest.fixture
def server(fleet):
    """The lock that `fedgrav server` holds while it runs."""
    with ExitStack() as stack:
        stack.enter_context(locked(fleet.root / "server.lock", ""))
        yield stack


@pytest.fixture
def site(tmp_path):
    yield (site := Site(tmp_path / "state"))
    site.stop()


@pytest.fixture
def stopped_gateway(tmp_path):
    folder = Folder(tmp_path)
    folder.private.mkdir()
    with closing(Database(folder.database)):
        return tmp_path


def client(state):
    return TestClient(application(state, TOKEN), headers={"Authorization": f"Bearer {TOKEN}"})


def words(response):
    return " ".join(re.sub("<[^>]*>", " ", response.text.partition("<main")[2]).split())


def play(fleet, number, gateways, seconds_ago=0):
    """Record a round, in which gateways answer unless they have a `last_round` of their own."""
    now, fed_back = time.time() - seconds_ago, (ProfileFigures(("bar",), 0, 3, 8.0, 0.6, 2),)
    heard = {
        one.name: replace(one, last_contact=now, last_round=one.last_round or number)
        for one in gateways
    }
    for name in heard.keys() - fleet.enrolled().keys():
        fleet.add(name, None, fleet.root.parent / name)
    record(
        fleet.history, Round(number, number, now, 1, len(heard), True, 0, {}, {}, fed_back), heard
    )


def test_a_gateways_page_shows_what_is_left_out_as_text(tmp_path):
    site = Site(tmp_path).start(ignore=["*secret*"])
    readings = [{"bar": 4.5, "<b>secret": 1.5}, {"<i>" * 100: 1.5}]
    list(site.control.score(pb.Reading(device="pump", numbers=one) for one in readings))
    site.stop()
    page = client(tmp_path).get("/")
    assert "not watched (on request): &lt;b&gt;secret" in page.text
    assert "over the limit of 256 characters pump" in words(page) and "<i><i>" not in page.text


def test_the_servers_page_says_what_to_do_next_until_all_is_well(fleet, server):
    dashboard = client(fleet.root)
    assert f"Run fedgrav fleet add NAME --state {fleet.root}" in words(dashboard.get("/"))
    fleet.add("a", None, fleet.root.parent / "a")
    assert "No round has ended yet" in words(dashboard.get("/"))
    play(fleet, 1, [Gateway("a", health=WELL)], seconds_ago=7200)
    assert "Rounds have stopped: the last ended 2 h ago" in words(dashboard.get("/"))
    play(fleet, 2, [Gateway("a", health=WELL)])
    assert "The fleet is healthy" in words(dashboard.get("/"))
    server.close()
    text = words(dashboard.get("/"))
    assert f"The server is stopped Run fedgrav server --state {fleet.root}" in text
    assert "healthy" not in text


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({"health": replace(WELL, problems=("broker",))}, "has a problem"),
        ({"health": replace(WELL, muted=1)}, "muted devices"),
        ({"health": replace(WELL, warming_up=3)}, "watches nothing"),
        ({"last_round": 8}, "late"),
    ],
)
def test_a_gateway_that_does_not_watch_all_its_devices_is_not_healthy(
    fleet, server, changes, state
):
    play(fleet, 9, [replace(Gateway("a", health=WELL), **changes)])
    text = words(client(fleet.root).get("/"))
    assert f"a: {state}." in text and "healthy" not in text


def test_the_servers_page_puts_suspect_silent_and_troubled_gateways_first(fleet, server):
    busy = replace(WELL, open_incidents=2, incidents={"<i>flood</i>": 4, "drift": 1})
    gateways = [
        Gateway("a-well", health=WELL),
        Gateway("busy", health=busy),
        Gateway("gone", health=WELL, last_round=1),
        Gateway("odd", health=WELL, suspect="it is like no other"),
    ]
    play(fleet, 9, gateways)
    page = client(fleet.root).get("/?view=busy")
    text = words(page)
    assert "Trouble at 3 of 4 gateways odd: suspect. Inspect the site" in text
    assert "gone: silent. Check its link" in text
    assert "odd is suspect: it is like no other" in text
    assert "4 &lt;i&gt;flood&lt;/i&gt;, 1 drift devices 3" in text
    ranks = dict(re.findall('id="view-(.*?)".*?data-rank="(.*?)"', page.text))
    assert sorted(ranks, key=lambda name: -float(ranks[name])) == ["odd", "gone", "busy", "a-well"]
    assert "G1, by round" in text


def test_a_damaged_store_is_told_of_on_the_page(fleet):
    fleet.history.write_text("this is no database" * 100)
    assert "The state folder cannot be read" in words(client(fleet.root).get("/"))


def test_a_folder_of_neither_kind_is_refused(tmp_path):
    with pytest.raises(ValueError, match="holds no gateway and no server"):
        application(tmp_path, TOKEN)


@pytest.mark.parametrize("token", ["", "x"])
def test_a_token_must_be_hard_to_guess(stopped_gateway, token):
    with pytest.raises(ValueError, match="16 characters or more"):
        application(stopped_gateway, token)


def test_nothing_of_the_gateway_is_served_without_the_token(stopped_gateway):
    dashboard = TestClient(application(stopped_gateway, TOKEN), headers={"X-Fedgrav": "1"})
    for method, path in ("GET", "/"), ("GET", "/?token=wrong"), ("POST", "/incidents/1/accept"):
        for login in None, ("me", "wrong"), (TOKEN, ""):
            assert dashboard.request(method, path, auth=login).status_code == 401
    for header in (
        {"Authorization": "Basic ?x"},
        {"Authorization": "Bearer"},
        {"Accept": "text/html"},
        {"Host": "a/static/?"},
    ):
        refusal = dashboard.get("/", headers=header)
        assert (refusal.status_code, str(stopped_gateway) in refusal.text) == (401, False)
    for allowed in dashboard.get("/", auth=("me", TOKEN)), dashboard.get(f"/?token={TOKEN}"):
        assert "The gateway is stopped" in allowed.text


def test_a_gateway_that_is_starting_or_compiling_says_so(site, monkeypatch):
    site.start().send(450)
    dashboard = client(site.state)
    monkeypatch.setattr(compiling, "is_under_way", lambda: True)
    assert "The gateway is compiling kernels" in words(dashboard.get("/"))
    site.stop()
    with site.folder.claim():
        assert "The gateway is starting" in words(dashboard.get("/"))


def test_compiling_is_noticed_while_it_lasts():
    seen = []

    def probe():
        pass

    @numba.extending.overload(probe)
    def while_typing():
        seen.append(compiling.is_under_way())
        return lambda: 0

    numba.njit(lambda: probe())()
    assert (set(seen), compiling.is_under_way()) == ({True}, False)


def test_a_refresh_brings_only_the_rows_that_have_changed_or_gone(fleet, server):
    def rows(since=""):
        text = dashboard.get("/", params={"since": since}).text
        return re.search('data-revision="(.*?)"', text)[1], re.findall(
            '<(\\w+) id="view-(\\w)"', text
        )

    dashboard = client(fleet.root)
    for name in "ab":
        fleet.add(name, None, fleet.root.parent / name)
    revision, first = rows()
    assert (first, rows(revision)[1]) == ([("div", "a"), ("div", "b")], [])
    fleet.remove("a")
    fleet.add("c", None, fleet.root.parent / "c")
    assert rows(revision)[1] == [("div", "c"), ("del", "a")]
    assert rows("of-another-run")[1] == [("div", "b"), ("div", "c")]


def test_buttons_answer_only_the_dashboards_own_page_which_no_other_can_frame(stopped_gateway):
    dashboard = client(stopped_gateway)
    assert dashboard.post("/incidents/1/accept").status_code == 403
    own = dashboard.post("/incidents/1/accept", headers={"X-Fedgrav": "1"})
    assert (own.status_code, "start it first" in own.text) == (409, True)
    assert "frame-ancestors 'none'" in dashboard.get("/").headers["Content-Security-Policy"]
