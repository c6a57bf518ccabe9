"""Any of 2,000 devices and 10,000 incidents can be found, in a report and on a dashboard alike."""

from collections import Counter
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from pydantic_core import to_json

from fedgrav.gateway.store.database import Database
from fedgrav.gateway.store.folder import Folder
from fedgrav.gateway.store.records import describe
from fedgrav.pages.run_report import Findings, RunReport
from fedgrav.pipeline import Incident, Pipeline, Reason
from tests.dashboard.rig import Dashboard
from tests.pipeline.plant import HOUR, START, batch_of

NAMES = [f"plant/building-A/floor-1/line-3/pump-{k:04}/sensor" for k in range(2000)]
N_HOURS = 10


def incidents():
    """Five blips at each device, two hours apart, but the last device falls silent instead."""
    reasons, found = (Reason("bar", "value", 5.5, 4.0, 3.0, 5.0),), []
    for number in range(1, 10_000):
        turn, k = divmod(number - 1, len(NAMES))
        start = START + 2 * HOUR * turn + k
        one = Incident("anomaly", NAMES[k], start, start + 60, k, k, reasons, 3, 0.6, id=number)
        one.is_open = False
        found.append(one)
    found[4320].alarms = 100
    silent = START + 8 * HOUR, START + N_HOURS * HOUR, 0, 0, (Reason("", "period", usual=60.0),)
    return [*found, Incident("silence", NAMES[-1], *silent, id=10_000)]


@pytest.fixture(scope="module", params=["report", "dashboard"])
def address(request, browser, tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("many"), incidents()
    seconds = np.repeat(np.arange(2 * N_HOURS + 1) * HOUR / 2, len(NAMES))
    batch = batch_of(pd.DataFrame({"bar": 4 + 0 * seconds}), seconds, NAMES * (2 * N_HOURS + 1))
    if request.param == "report":
        with closing(RunReport(folder)) as recording:
            recording.add(batch, np.full(len(batch), 0.1))
            findings = Findings("many", found, Counter(one.severity for one in found), is_utc=True)
            yield recording.write(Pipeline(), findings).as_uri()
        return
    (state := Folder(folder / "state")).private.mkdir(parents=True)
    with closing(Database(state.database)) as database:
        rows = zip(batch.lines.tolist(), batch.devices, batch.times.tolist(), strict=True)
        database.put("readings", [(*row, 0.1, b'{"bar":4}') for row in rows])
        database.put("devices", [(name, 21, 0, START, 0.1) for name in NAMES])
        database.put("incidents", [(one.id, one.is_open, to_json(describe(one))) for one in found])
        database.commit()
    with Dashboard(state.root) as dashboard:
        yield dashboard.link


def test_by_search_by_filters_from_the_heat_map_and_by_a_link(address, visit):
    tab = visit(address)
    numbers, count = tab.locator("summary small"), tab.locator("#incidents .pager span")
    expect(count).to_have_text("1 to 25 of 10,000 incidents")
    expect(numbers.first).to_have_text("#10000")
    expect(tab.locator(".lane").first).to_contain_text(f"{NAMES[-1]} silent")
    tab.locator("#lanes").get_by_role("button", name="Next").press("Enter")
    expect(tab.locator("#lanes .pager span")).to_have_text("13 to 24 of 2,000 devices")

    for label, value, number in ("Incident's state", "open", 10_000), ("Severity", "medium", 4321):
        tab.get_by_label(label).select_option(value)
        expect(numbers.last).to_have_text(f"#{number}")
        tab.get_by_role("link", name="Show all").click()
    tab.get_by_label("From").fill("2027-01-15T10:30")
    tab.get_by_label("To", exact=True).fill("2027-01-15T10:31")
    expect(count).to_have_text("1 to 25 of 121 incidents found, of 10,000")
    tab.get_by_role("link", name="Show all").click()

    tab.get_by_label("Search").press_sequentially("pump-1234")
    expect(numbers).to_have_count(5)
    tab.locator(".strip .hot").nth(1).click()
    expect(tab.locator("#view h2")).to_have_text(NAMES[1234])
    expect(tab.locator("#view table")).to_contain_text("bar")
    expect(numbers).to_have_text(["#3235"])
    assert tab.errors == []

    phone = visit(f"{address}#incident=7777", viewport={"width": 390, "height": 800})
    expect(phone.locator("details[open]")).to_contain_text("Why incident 7777 was raised")
    expect(phone.locator("summary")).to_be_focused()
    expect(phone.locator("summary")).to_be_in_viewport()
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
