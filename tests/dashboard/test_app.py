"""The server's page, and the guards."""

import re
import time
from contextlib import closing
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from fedgrav.dashboard.app import application
from fedgrav.dashboard.guard import check_exposure
from fedgrav.deploy.addresses import Address
from fedgrav.deploy.fleet import Fleet
from fedgrav.deploy.history import Gateway, ProfileFigures, Round, record
from fedgrav.federation.messages.summary import Health
from fedgrav.gateway import gateway_pb2 as pb
from fedgrav.gateway.store.database import Database
from fedgrav.gateway.store.folder import Folder
from tests.gateway.conftest import Site

TOKEN = "0123456789abcdef"
WELL = Health(900, 3, 0, {}, 7, 2)


@pytest.fixture
def fleet(tmp_path):
    return Fleet.create(tmp_path / "fleet", Address("localhost", 9443))


@pytest.fixture
def stopped_gateway(tmp_path):
    folder = Folder(tmp_path)
    folder.private.mkdir()
    with closing(Database(folder.database)):
        return tmp_path


def client(state, token=None, host="localhost"):
    return TestClient(application(state, token), f"http://{host}")


def words(response):
    return " ".join(re.sub("<[^>]*>", " ", response.text).split())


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


def test_the_servers_page_says_what_to_do_next_until_all_is_well(fleet):
    dashboard = client(fleet.root)
    assert "No gateway is enrolled Run fedgrav fleet add" in words(dashboard.get("/"))
    fleet.add("a", None, fleet.root.parent / "a")
    assert "No round has ended yet" in words(dashboard.get("/"))
    play(fleet, 1, [Gateway("a", health=WELL)], seconds_ago=7200)
    assert "Rounds have stopped: the last ended 2 h ago" in words(dashboard.get("/"))
    play(fleet, 2, [Gateway("a", health=WELL)])
    assert "The fleet is healthy" in words(dashboard.get("/"))


def test_the_servers_page_puts_suspect_silent_and_troubled_gateways_first(fleet):
    busy = replace(WELL, open_incidents=2, incidents={"<i>flood</i>": 4, "drift": 1})
    gateways = [
        Gateway("a-well", health=WELL),
        Gateway("busy", health=busy),
        Gateway("gone", health=WELL, last_round=1),
        Gateway("odd", health=WELL, suspect="it is like no other"),
    ]
    play(fleet, 9, gateways)
    text = words(client(fleet.root).get("/"))
    assert "Trouble at 3 of 4 gateways odd: suspect. Inspect the site" in text
    assert "gone: silent. Check its link" in text
    assert "odd is suspect: it is like no other" in text
    assert "4 &lt;i&gt;flood&lt;/i&gt;, 1 drift 2 3 7 2" in text
    assert re.search("odd suspect .* gone silent .* busy open .* a-well healthy", text)
    assert "G1, by round" in text


def test_a_damaged_store_is_told_of_on_the_page(fleet):
    fleet.history.write_text("this is no database" * 100)
    assert "The state folder cannot be read" in words(client(fleet.root).get("/"))


def test_a_folder_of_neither_kind_is_refused(tmp_path):
    with pytest.raises(ValueError, match="holds no gateway and no server"):
        application(tmp_path)


@pytest.mark.parametrize(
    ("host", "token"), [("0.0.0.0", None), ("::", None), ("hub", None), ("hub", ""), ("::1", "x")]
)
def test_any_address_but_loopback_needs_a_token_that_is_hard_to_guess(host, token):
    with pytest.raises(ValueError, match="--token-file"):
        check_exposure(host, token)
    check_exposure(host, TOKEN)


def test_with_a_token_nothing_is_served_without_it(stopped_gateway):
    dashboard = client(stopped_gateway, TOKEN, "hub.test")
    for method, path in ("GET", "/"), ("GET", "/static/page.css"), ("POST", "/incidents/1/accept"):
        for login in None, ("me", "wrong"), (TOKEN, ""):
            assert dashboard.request(method, path, auth=login).status_code == 401
    assert dashboard.get("/", headers={"Authorization": "Basic ?x"}).status_code == 401
    assert "The gateway is stopped" in dashboard.get("/", auth=("me", TOKEN)).text


def test_without_a_token_it_answers_only_to_loopbacks_names(stopped_gateway):
    dashboard = client(stopped_gateway)
    hosts = {"localhost:1": 200, "127.0.0.1": 200, "[::1]:1": 200, "localhost.a.test": 403}
    assert {host: dashboard.get("/", headers={"Host": host}).status_code for host in hosts} == hosts


def test_buttons_answer_only_the_dashboards_own_page_which_no_other_can_frame(stopped_gateway):
    dashboard = client(stopped_gateway)
    assert dashboard.post("/incidents/1/accept").status_code == 403
    own = dashboard.post("/incidents/1/accept", headers={"X-Fedgrav": "1"})
    assert (own.status_code, "start it first" in own.text) == (409, True)
    assert "frame-ancestors 'none'" in dashboard.get("/").headers["Content-Security-Policy"]
