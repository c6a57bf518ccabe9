"""A real gateway and its dashboard, each in a process of its own, seen in Chromium."""

import signal
import threading
from contextlib import closing
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from playwright.sync_api import expect

from tests.dashboard.rig import COLUMN, Dashboard, Link, Plant, Proxy

DEVICE = "<img src=x onerror=alert(1)>"
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def plant(browser, tmp_path):
    with Plant(tmp_path) as plant:
        yield plant


@pytest.fixture
def dashboard(plant):
    with Dashboard(plant.state) as dashboard:
        yield dashboard


@pytest.fixture
def other_site(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://localhost:{server.server_port}/"
        server.shutdown()


def press(card, name):
    """Once the page has settled after the press before."""
    expect(card.page.locator("[aria-busy=true]")).to_have_count(0)
    card.get_by_role("button", name=name).click()


def test_an_operator_sees_incidents_come_and_steers_them_without_a_reload(
    plant, dashboard, visit, other_site
):
    tab = visit(dashboard.link)
    headline, first, second = map(tab.locator, ["h1", "#incident-1", "#incident-2"])
    expect(headline).to_have_text("No readings have come yet")
    assert "token" not in tab.url
    tab.evaluate("window.isTheFirstLoad = true")

    plant.send(DEVICE, 700), plant.send("valve", 700), plant.send("late", 10)
    expect(headline).to_have_text("No open incidents")
    expect(tab.locator("#lanes")).to_contain_text("warming up · needs")

    assert min(plant.send(DEVICE, 30, shift=25)) > 0.5
    first.locator("summary", has_text=f"{DEVICE} {COLUMN}").click()
    expect(first.locator(".annotation-text", has_text=COLUMN)).to_be_visible()
    assert tab.locator("main img").count() == 0

    # A worse incident comes, and neither the order nor the button under the pointer moves.
    first.get_by_label("Your name").fill("Ana")
    first.get_by_label("The fault's or the attack's name").fill("half typ")
    accept = first.get_by_role("button", name="Accept as normal")
    accept.hover()
    place = accept.bounding_box()
    plant.send("valve", 200, shift=-25)
    expect(headline).to_contain_text("2 open incidents")
    expect(tab.locator("summary small")).to_have_text(["#1", "#2"])
    expect(tab.locator("#incidents").get_by_text("Sort again")).to_be_visible()
    expect(first.get_by_label("The fault's or the attack's name")).to_have_value("half typ")
    expect(first.get_by_label("The fault's or the attack's name")).to_be_focused()
    assert accept.bounding_box() == pytest.approx(place, abs=1)

    stranger = visit(other_site)
    stranger.evaluate(
        """url => Promise.allSettled([
            fetch(url, {method: "POST", mode: "no-cors"}),
            fetch(url, {method: "POST", headers: {"X-Fedgrav": "1"}}),
        ])""",
        f"{tab.url}incidents/1/accept",
    )
    assert plant.control.status()["open_incidents"] == 2

    with plant.paused():
        accept.dblclick()
        expect(tab.get_by_role("status")).to_contain_text("Accept as normal: waiting")
    expect(first).to_contain_text("Accepted by Ana (dashboard, 127.0.0.1) at 20")
    expect(headline).to_contain_text("1 open incident")
    assert sum("/incidents/" in address for address in tab.requests) == 1
    assert max(plant.send(DEVICE, 30, shift=25)[15:]) < 0.5

    press(first, "Undo the accept")
    expect(first.locator("summary")).not_to_contain_text("accepted")
    assert min(plant.send(DEVICE, 30, shift=25)[15:]) > 0.5

    second.locator("summary").press("Enter")
    for name in "<i>drian</i>", "<i>drain</i>":
        expect(tab.locator("[aria-busy=true]")).to_have_count(0)
        second.get_by_label("The fault's or the attack's name").fill(name)
        tab.keyboard.press("Enter")
        expect(second.locator("summary .attack")).to_have_text(name)
    second.get_by_role("link", name="View the device").press("Enter")
    expect(tab.locator("#view h3")).to_have_text(["Latest values", COLUMN, "flow", "temp"])
    expect(tab.locator("#view")).to_contain_text("the detector's present bounds")
    assert tab.errors == []
    assert all(
        address.startswith(f"http://127.0.0.1:{dashboard.port}/") for address in tab.requests
    )
    assert tab.evaluate("window.isTheFirstLoad")


def test_on_a_phone_behind_tls_a_silent_device_is_muted_and_retired(
    plant, dashboard, visit, program, tmp_path
):
    plant.send("pump", 700), plant.send("door", 500, period=1)
    with Proxy(program, tmp_path, dashboard.port) as proxy:
        address = f"https://127.0.0.1:{proxy.port}/plant/"
        tab = visit(address, ignore_https_errors=True, **PHONE)
        expect(tab.locator("#outage")).to_contain_text("It needs its token")
        tab.goto(f"{address}?{dashboard.link.partition('?')[2]}#incident=1")
        tab.reload()
        headline, card, lane = map(tab.locator, ["h1", "#incident-1", "#view-door"])
        expect(card).to_contain_text("silent; usually reports every 1 s")
        press(card, "Mute the device")
        expect(headline).to_have_text("No open incidents, but door is silent and muted")
        expect(lane).to_contain_text("muted")
        press(card, "Retire the device")
        expect(headline).to_have_text("No open incidents")
        expect(lane).to_contain_text("retired")
        press(card, "Undo the retirement")
        expect(headline).to_contain_text("1 open incident")
        assert tab.evaluate("document.documentElement.scrollWidth") == 390

        dashboard.stop(signal.SIGKILL)
        expect(tab.locator("#outage")).to_contain_text("a proxy before it, answers with status 502")
        dashboard.start()
        expect(tab.locator("#outage")).to_contain_text("It needs its token, which may have changed")


def test_whatever_is_down_the_page_names_it_and_gives_no_all_clear(plant, dashboard, visit):
    def shows(words):
        expect(tab.locator(".verdict:visible").first).to_contain_text(words)
        is_green = tab.locator("main:has(#outage[hidden]) .good").count() > 0
        assert is_green == (words == "No open incidents")

    plant.send("pump", 700)
    with closing(Link(dashboard.port)) as link:
        tab = visit(dashboard.link.replace(f"127.0.0.1:{dashboard.port}", str(link.address)))
        shows("No open incidents")
        link.is_up.clear()
        shows("the link to it is down or slow")
        assert "out of date" in tab.title()
        link.is_up.set()
        shows("No open incidents")
        with plant.paused():
            shows("The gateway does not answer")
        shows("No open incidents")
        plant.stop(signal.SIGKILL)
        shows("The gateway is stopped")
        expect(tab.locator("#view-pump")).to_contain_text("not watched")
        expect(tab.locator("#pulse")).to_contain_text(" s ago")
    shows("The dashboard cannot be reached")


def test_with_a_token_file_the_token_is_still_the_password(plant, visit, tmp_path):
    (tmp_path / "token").write_text("a token of sixteen or more\n")
    with Dashboard(plant.state, "--token-file", tmp_path / "token") as dashboard:
        login = {"username": "ana", "password": "a token of sixteen or more"}
        tab = visit(dashboard.link, http_credentials=login)
        expect(tab.locator("h1")).to_have_text("No readings have come yet")
        assert "token" not in dashboard.link
