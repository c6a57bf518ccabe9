"""What came of the demo's planted faults, as a table and in sentences."""

from collections.abc import Sequence

import numpy as np

from fedgrav.pages.clock import Clock
from fedgrav.pages.incidents import card
from fedgrav.pages.page import Cell, Section, Table, link
from fedgrav.simulation import faults
from fedgrav.simulation.results import Assessment, Results
from fedgrav.simulation.site import Holdings
from fedgrav.simulation.synthetic import ATTACK
from fedgrav.text import counted


def planted(stations: Sequence[Holdings], results: Results, clock: Clock) -> Section:
    """Each of the demo's faults, beside what was said of it with the fleet's model."""
    rows: list[list[str | Cell]] = []
    for station in stations:
        test, found = station.test, results.gateways[station.name]
        assert test.times is not None
        for fault, share in faults.alarm_shares(test, found.federated).items():
            own = np.flatnonzero(test.labels == fault)
            said = Cell("nothing: no incident was opened", "bad")
            if told := faults.incidents_of(test, fault, found):
                line = card(max(told, key=lambda one: one.alarms), clock, station.name)
                words = line.what + f"; named {line.attack}" * bool(line.attack)
                said = Cell(words, None, link=link("incident", line.key))
            alarmed = Cell(f"{share:.0%} of {len(own)}", None if share >= faults.CAUGHT else "bad")
            rows.append([station.name, fault, clock.text(test.times[own[0]]), said, alarmed])
    headings = "gateway", "planted", "from", "what was said", "rows alarmed"
    return Section("The planted faults", "", [Table("", headings, rows, n_words=4)])


def conclusions(stations: Sequence[Holdings], results: Results) -> list[str]:
    """Of the demo's sound stations, the infected one, the newcomer, the attack and the misses."""
    *sound, infected, newcomer = stations
    found = results.gateways
    named = [
        one.name for one in stations[1:] if ATTACK in (i.attack for i in found[one.name].incidents)
    ]
    missed = [
        f"the {fault} at {one.name}"
        for one in stations
        for fault, is_caught in faults.caught(one.test, found[one.name].federated).items()
        if not is_caught
    ]
    n_dropped = found[infected.name].rows_set_aside
    cure = (
        f"set aside {n_dropped:,} rows that no other station has" if n_dropped else "was not told"
    )
    return [
        f"The sound stations {_compared(sound, found)}",
        f"The infected {infected.name} {cure}. It {_compared([infected], found)}",
        f"The newcomer {newcomer.name} {_compared([newcomer], found)}",
        f"Only {stations[0].name} had labelled a {ATTACK}. It was named at"
        f" {', '.join(named) or 'no other station'}.",
        f"Missed, even with the fleet: {', '.join(missed) or 'nothing'}.",
        *faults.without_incident(stations, results),
    ]


def _compared(stations: Sequence[Holdings], found: dict[str, Assessment]) -> str:
    def totals(side: str) -> tuple[list[bool], int]:
        runs = [(one.test, getattr(found[one.name], side)) for one in stations]
        caught = [is_caught for run in runs for is_caught in faults.caught(*run).values()]
        return caught, sum(figures.false_incidents or 0 for _, figures in runs)

    (alone, before), (federated, after) = totals("alone"), totals("federated")
    return (
        f"caught {sum(alone)} of {len(alone)} faults alone and {sum(federated)} with the fleet,"
        f" with {counted(before, 'false incident')} and then {after}."
    )
