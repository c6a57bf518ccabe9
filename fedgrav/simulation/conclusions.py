"""Whether joining helped each gateway: the report's verdict, and its table of gateways."""

from collections import defaultdict
from collections.abc import Sequence

from fedgrav.pages.page import Cell, Section, Table, Tone, Verdict, link
from fedgrav.simulation import faults
from fedgrav.simulation.results import (
    Assessment,
    Results,
    alone_and_federated,
    mean_figure,
)
from fedgrav.simulation.site import Holdings
from fedgrav.simulation.tables import known_figures
from fedgrav.text import counted, listed

RECALL_STEP, FALSE_ALARM_STEP = 0.05, 0.005  # the least changes that count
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
        f"{heading} {alone_and_federated(everyone, figure, spec)}"
        for figure, (heading, spec) in known_figures(everyone).items()
    ]
    misses = faults.missed(holdings, results)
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
    lines += (silent := faults.without_incident(holdings, results))
    tone: Tone = "doubt" if harmed or mixed or misses or silent else "good" if helped else "waiting"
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
        pairs = [alone_and_federated([one], figure, spec) for figure, (_, spec) in figures.items()]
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
