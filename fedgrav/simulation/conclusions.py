"""What came of a simulation, in plain sentences and tables that are worked out from its results."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedgrav.features.labels import NORMAL
from fedgrav.pages.clock import Clock
from fedgrav.pages.incidents import card
from fedgrav.pages.page import Cell, Section, Table, Tone, Verdict, link
from fedgrav.pipeline import Incident
from fedgrav.simulation.results import Assessment, Figures, Results, mean_figure
from fedgrav.simulation.site import Holdings
from fedgrav.simulation.synthetic import ATTACK
from fedgrav.simulation.tables import known_figures
from fedgrav.sources import Batch
from fedgrav.text import counted, listed

CAUGHT = 0.5  # of a fault's rows must alarm
RECALL_STEP, FALSE_ALARM_STEP = 0.05, 0.005  # the least changes that count
MOST_MISSES = 5  # kinds of fault that the conclusion names
# What joining did for a gateway, the worst first.
_OUTCOMES: dict[str, Tone | None] = {
    "harmed": "bad",
    "mixed": "doubt",
    "helped": "good",
    "no clear change": None,
    "not known": None,
}


def conclusion(holdings: Sequence[Holdings], results: Results) -> Verdict:
    """Whether joining helped, whom, and what was missed."""
    everyone = list(results.gateways.values())
    if all(one.federated.alarms is None for one in everyone):
        detail = "Give each gateway more rows, or keep some back with --test-fraction."
        return Verdict("waiting", "No rows were scored", detail)
    names: dict[str, list[str]] = defaultdict(list)
    for name, one in results.gateways.items():
        names[outcome(one)].append(name)
    if [*names] == ["not known"]:
        detail = "The tested rows have no labels. Name a column of them with --label."
        return Verdict("waiting", "Whether joining helped cannot be told", detail)
    helped, harmed, mixed = (names[one] for one in ("helped", "harmed", "mixed"))
    headline = f"Joining helped {len(helped) or 'none'} of {counted(len(everyone), 'gateway')}"
    headline += f", and harmed {len(harmed) or 'none'}"
    headline += f"; for {len(mixed):,} it did both" * bool(mixed)
    means = [
        f"{heading} {_pair(everyone, figure, spec)}"
        for figure, (heading, spec) in known_figures(everyone).items()
    ]
    misses = _misses(holdings, results)
    lines = [
        *(
            f"{one.capitalize()}: {listed(names[one], 6)}."
            for one in [*_OUTCOMES][:3]
            if names[one]
        ),
        f"On average, alone → federated: {', '.join(means)}.",
    ]
    if misses or (holdings and mean_figure(everyone, "federated", "recall") is not None):
        lines.append(
            f"Missed even with the fleet, as under half of its rows alarmed: {misses or 'nothing'}."
        )
    lines += (untold := _untold(holdings, results))
    tone: Tone = "doubt" if harmed or mixed or misses or untold else "good" if helped else "waiting"
    return Verdict(tone, headline, "\n".join(lines))


def outcome(gateway: Assessment) -> str:
    """By its recall, and by its false incidents or, among independent rows, its false alarms."""
    alone, federated = gateway.alone, gateway.federated
    if federated.recall is None and federated.false_alarms is None:
        return "not known"
    changes = [((federated.recall or 0) - (alone.recall or 0)) / RECALL_STEP]
    if federated.false_incidents is None:
        changes.append(
            ((alone.false_alarms or 0) - (federated.false_alarms or 0)) / FALSE_ALARM_STEP
        )
    else:
        changes.append((alone.false_incidents or 0) - federated.false_incidents)
    gains, loses = max(changes) >= 1, min(changes) <= -1
    return [["no clear change", "harmed"], ["helped", "mixed"]][gains][loses]


def gateway_table(results: Results) -> Table:
    """Every gateway's figures, alone and federated."""
    figures, rows = known_figures(list(results.gateways.values())), list[list[str | Cell]]()

    def order(name: str) -> tuple[bool, float]:
        one = results.gateways[name]
        return outcome(one) not in ("harmed", "mixed"), one.federated.recall or 0

    for name in sorted(results.gateways, key=order):
        one = results.gateways[name]
        pairs = [_pair([one], figure, spec) for figure, (_, spec) in figures.items()]
        named = (
            Cell(name, None, link=link("view", name)),
            Cell(outcome(one), _OUTCOMES[outcome(one)]),
        )
        rows.append([*named, f"{one.rows_learnt:,}", *pairs, f"{results.bytes_up.get(name, 0):,}"])
    headings = [
        "gateway",
        "joining",
        "rows learnt",
        *(one for one, _ in figures.values()),
        "bytes sent",
    ]
    caption = (
        f"A change counts from {RECALL_STEP * 100:g} points of recall, and from one false incident"
        f" or, among independent rows, {FALSE_ALARM_STEP * 100:g} points of false alarms."
    )
    return Table("", headings, rows, caption, n_words=2)


def gateway_views(table: Table) -> dict[str, Section]:
    """Each row of the `gateway_table` by itself."""
    rows = {row[0].text: row for row in table.rows if isinstance(row[0], Cell)}
    return {
        name: Section(name, "Alone → federated.", [table._replace(rows=[row], caption="")])
        for name, row in rows.items()
    }


def planted(stations: Sequence[Holdings], results: Results, clock: Clock) -> Section:
    """Each of the demo's faults, beside what was said of it with the fleet's model."""
    rows: list[list[str | Cell]] = []
    for station in stations:
        test, found = station.test, results.gateways[station.name]
        assert test.times is not None
        for fault, share in _shares(test, found.federated).items():
            own = np.flatnonzero(test.labels == fault)
            said = Cell("nothing: no incident was opened", "bad")
            if told := _told(test, fault, found):
                line = card(max(told, key=lambda one: one.alarms), clock, station.name)
                words = line.what + f"; named {line.attack}" * bool(line.attack)
                said = Cell(words, None, link=link("incident", line.key))
            alarmed = Cell(f"{share:.0%} of {len(own)}", None if share >= CAUGHT else "bad")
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
        for fault, is_caught in _caught(one.test, found[one.name].federated).items()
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
        *_untold(stations, results),
    ]


def _compared(stations: Sequence[Holdings], found: dict[str, Assessment]) -> str:
    sides = [
        [(one.test, getattr(found[one.name], side)) for one in stations]
        for side in ("alone", "federated")
    ]
    alone, federated = ([c for pair in side for c in _caught(*pair).values()] for side in sides)
    before, after = (sum(figures.false_incidents or 0 for _, figures in side) for side in sides)
    return (
        f"caught {sum(alone)} of {len(alone)} faults alone and {sum(federated)} with the fleet,"
        f" with {counted(before, 'false incident')} and then {after}."
    )


def _misses(holdings: Sequence[Holdings], results: Results) -> str:
    """Each label of which too few rows alarmed, and where. With no rows, only recall is known."""
    where: dict[str, list[str]] = defaultdict(list)
    for name, own in () if holdings else results.gateways.items():
        recall = own.federated.recall
        where["what was labelled"] += [name] * (recall is not None and recall < CAUGHT)
    for one in (one for one in holdings if one.name in results.gateways):
        for fault, is_caught in _caught(one.test, results.gateways[one.name].federated).items():
            where[fault] += [one.name] * (not is_caught)
    return _where(where)


def _untold(holdings: Sequence[Holdings], results: Results) -> list[str]:
    """A sentence on a stream's faults that alarmed and yet reached no operator, if any did."""
    where: dict[str, list[str]] = defaultdict(list)
    for one in holdings:
        found = results.gateways.get(one.name)
        if found and found.federated.incidents is not None:
            for fault, is_caught in _caught(one.test, found.federated).items():
                where[fault] += [one.name] * (is_caught and not _told(one.test, fault, found))
    return [f"Alarmed, but opened no incident: {words}."] if (words := _where(where)) else []


def _told(test: Batch, fault: str, found: Assessment) -> list[Incident]:
    """The incidents that hold some of the fault's rows."""
    lines = test.lines[test.labels == fault]
    return [
        one
        for one in found.incidents
        if ((one.first_line <= lines) & (lines <= one.last_line)).any()
    ]


def _where(gateways: dict[str, list[str]]) -> str:
    """Each fault with its gateways, the commonest first."""
    worst = sorted(filter(gateways.get, gateways), key=lambda fault: -len(gateways[fault]))
    places = [f"{fault} at {listed(gateways[fault], 3)}" for fault in worst[:MOST_MISSES]]
    more = [f"and {counted(len(worst) - MOST_MISSES, 'more kind')}"] * (len(worst) > MOST_MISSES)
    return "; ".join(places + more)


def _pair(gateways: list[Assessment], figure: str, spec: str) -> str:
    means = (mean_figure(gateways, side, figure) for side in ("alone", "federated"))
    return " → ".join("none" if mean is None else format(mean, spec) for mean in means)


def _caught(test: Batch, figures: Figures) -> dict[str, bool]:
    return {fault: share >= CAUGHT for fault, share in _shares(test, figures).items()}


def _shares(test: Batch, figures: Figures) -> dict[str, float]:
    """The share of each fault's rows that alarmed."""
    if test.labels is None:
        return {}
    is_alarm = np.zeros(len(test), bool) if figures.scores is None else figures.scores > 0.5
    shares = pd.Series(is_alarm).groupby(np.array(test.labels)).mean()
    return {str(fault): float(share) for fault, share in shares.items() if fault != NORMAL}
