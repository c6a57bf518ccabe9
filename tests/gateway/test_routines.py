"""Days of a pump's readings through a broker, as its operator sees and steers them."""

from fedgrav.dashboard.gateway import GatewayPages
from tests.pipeline import plant
from tests.pipeline.test_sites import defrosting
from tests.rig import until


class Listener:
    def __init__(self, min_severity):
        self.name = self.min_severity = min_severity
        self.events = []

    def send(self, event):
        self.events.append(event)


def publish(broker, site, readings):
    n_rows = site.status()["rows"] + len(readings)
    records = readings.assign(ts=plant.dated(readings).times).to_dict("records")
    broker.publish(("plant/pump", record) for record in records)
    site.status(lambda status: status["rows"] == n_rows)


def test_an_incident_that_grows_reaches_an_output_that_takes_only_the_worst(broker, watch):
    everything, worst = Listener("notice"), Listener("high")
    site = watch(broker, "plant/#", {"outputs": [everything, worst]})
    readings = plant.site(2.75)
    readings.loc[2:2.25, "bar"] += 2
    readings["litres"] = readings.pop("flow").cumsum()
    publish(broker, site, readings)
    until(
        lambda: all(one.events[-1:] and not one.events[-1]["open"] for one in (everything, worst))
    )
    assert [event["change"] for event in everything.events] == ["opened", "updated", "closed"]
    assert worst.events == everything.events[1:]
    kinds, days = site.status(lambda status: len(status["notices"]) > 1)["notices"]
    assert kinds.endswith("judged by their rate: litres")
    assert " of the week's 7 days" in days


def test_an_operator_accepts_a_burst_and_undoes_a_routine_in_the_sites_own_time(broker, watch):
    site = watch(broker, "plant/#", {"timezone": "Europe/Berlin"})
    readings = defrosting(15).drop(columns="temp")
    for day in 0.5, 10.5:
        readings.loc[day : day + 0.0625, "bar"] += 3
    publish(broker, site, readings.loc[:9])
    pages = GatewayPages(site.state)
    cards = {card.number for card in pages.page().cards}
    kinds = {one["kind"]: one["id"] for one in site.view.incidents()}
    buttons = (
        pages.page(kinds[kind]).details.popitem()[1].actions for kind in ("burst", "routine")
    )
    assert [[one.name for one in own] for own in buttons] == [
        ["accept", "label"],
        ["undo", "label"],
    ]
    assert site.control.accept(kinds["burst"])["accepted"]
    assert site.control.undo(kinds["routine"])["decision"]["action"] == "undo"
    site.stop()

    site = watch(broker, "plant/#", {"timezone": "Europe/Berlin"})
    publish(broker, site, readings.loc[9.001:])
    later = [one["start"] for one in site.view.incidents() if one["id"] not in cards]
    assert later == [
        *(f"2027-03-{day}T08:00:00+02:00" for day in (29, 28)),
        *(f"2027-03-{day}T07:00:00+01:00" for day in (27, 26, 25, 24)),
    ]
    number = site.view.incidents()[0]["id"]
    page = pages.page(number, "plant/pump")
    [chart], charts = page.details[str(number)].parts, page.views["plant/pump"].parts[1:]
    for one in chart, *charts:
        assert one.figure["layout"]["xaxis"]["title"]["text"] == "time (Europe/Berlin)"
    assert chart.figure["layout"]["shapes"][0]["x0"] == "2027-03-29T08:00:00"
    assert all("bounds" in dict(one.key)["usual"] for one in (chart, *charts))
    assert page.heat_map.ticks[1].endswith("Europe/Berlin")
