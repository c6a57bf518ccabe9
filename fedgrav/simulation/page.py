"""The report of a simulation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fedgrav.federation.server.rounds import FleetState
from fedgrav.numerics.compiled import Array
from fedgrav.pages import accuracy, federation, overview
from fedgrav.pages.clock import Clock, counts_from_epoch
from fedgrav.pages.field_map import field_maps
from fedgrav.pages.figures import THRESHOLD
from fedgrav.pages.incidents import (
    MOST_CHARTS,
    card,
    details,
    incident_verdict,
    quiet_verdict,
    tone_of,
)
from fedgrav.pages.overview import BLANK, HOT, QUIET, WARM
from fedgrav.pages.page import Card, Details, Fact, HeatMap, Lane, Page, Section, Verdict, write
from fedgrav.pages.series import Lanes, Scored, excerpts
from fedgrav.pipeline import Incident
from fedgrav.simulation import conclusions, curves, demo, faults
from fedgrav.simulation.hooks import SimulationHooks
from fedgrav.simulation.plan import Plan
from fedgrav.simulation.remote_page import remote_page
from fedgrav.simulation.results import Results, mean_figure
from fedgrav.simulation.tables import known_figures, to_json
from fedgrav.text import counted

DEMO_TITLE = "demo: synthetic pumping stations, with planted faults and an attack"
SHARED_TIME = 0.2  # gateways whose tests cover less of the whole span are aligned by row
_SHARES = {
    QUIET: "as few alarms as chance gives",
    WARM: "more",
    HOT: "most rows alarmed",
    BLANK: "no rows",
}

Runs = Mapping[str, Scored]  # each gateway's test rows


def write_results(folder: Path, plan: Plan, hooks: SimulationHooks) -> Path:
    """Write results.json and the report, and say where the report is."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(to_json(hooks.results))
    assert hooks.state is not None
    outcome = hooks.results, hooks.state
    return write(page(plan, *outcome) if plan.holdings else remote_page(*outcome), folder)


def page(plan: Plan, results: Results, state: FleetState) -> Page:
    runs, clock = _runs(plan, results, "federated"), _clock(plan)
    n_alarms = {name: int(np.sum(run.scores > THRESHOLD)) for name, run in runs.items()}
    cards, accounts = _cards(results, runs, clock)
    excess = {
        name: n_alarms[name]
        for name, run in runs.items()
        if not plan.are_streams and _is_beyond_chance(n_alarms[name], len(run.scores), plan)
    }
    table = conclusions.gateway_table(results)
    return Page(
        title=DEMO_TITLE if plan.is_demo else plan.data or "a simulated fleet",
        verdict=conclusions.conclusion(plan.holdings, results),
        second_verdict=_findings(cards, excess, _tally(runs), plan) if runs else None,
        warnings=results.notices(),
        facts=[
            Fact(f"{len(results.gateways):,}", "gateways"),
            Fact(f"{sum(len(run.scores) for run in runs.values()):,}", "rows tested"),
            Fact(f"{sum(n_alarms.values()):,}", "rows alarmed"),
            Fact(f"{max(results.bytes_up.values(), default=0) / 1000:,.1f} kB", "largest upload"),
        ],
        heat_map=_heat_map(plan, results, runs, excess, clock),
        cards=cards,
        details=accounts,
        views=conclusions.gateway_views(table),
        has_dates=not clock.counts,
        sections=[
            *([demo.planted(plan.holdings, results, clock)] if plan.is_demo else []),
            Section("Every gateway", "Alone → federated. Those that lose come first.", [table]),
            *_gains(results, plan.are_streams),
            *curves.sections(results),
            *accuracy.section(
                _tally(runs), _tally(_runs(plan, results, "alone")), results.confusion()
            ),
            _exchange(results, state, runs),
        ],
        notes=plan.source.describe() if plan.data else (),
    )


def _runs(plan: Plan, results: Results, side: str) -> Runs:
    scores = {name: getattr(one, side).scores for name, one in results.gateways.items()}
    tested = (one for one in plan.holdings if scores.get(one.name) is not None)
    return {one.name: Scored(one.test, scores[one.name]) for one in tested}


def _clock(plan: Plan) -> Clock:
    tests = [one.test for one in plan.holdings]
    if not (times := [test.times[:100] for test in tests if test.times is not None]):
        return Clock("line")
    has_offsets = any(test.utc_offsets is not None for test in tests)
    is_utc = has_offsets or plan.is_demo or bool(plan.data and counts_from_epoch(plan.source.roles))
    return Clock.of(np.concatenate(times), plan.timezone or "", is_utc)


def _cards(results: Results, runs: Runs, clock: Clock) -> tuple[list[Card], dict[str, Details]]:
    found = [(name, one) for name, own in results.gateways.items() for one in own.incidents]
    found.sort(key=lambda pair: pair[1].priority, reverse=True)
    cards, accounts = [card(one, clock, name) for name, one in found], {}
    for place, (name, one) in enumerate(found):
        rows = excerpts([one], [runs[name]])[0] if place < MOST_CHARTS else None
        accounts[cards[place].key] = details(one, rows, clock, name)
    return cards, accounts


def _is_beyond_chance(n_alarms: Array | int, n_rows: Array | int, plan: Plan) -> Array:
    """Whether more rows alarmed than twice the false alarm rate would give, even by bad luck."""
    expected = 2 * plan.false_alarm_rate * np.asarray(n_rows)
    is_beyond: Array = n_alarms > expected + 4 * np.sqrt(expected) + 2
    return is_beyond


def _findings(
    cards: list[Card], excess: dict[str, int], tally: accuracy.ScoreHistogram, plan: Plan
) -> Verdict:
    """What the tested rows held. Independent rows make no incidents, only an `excess` of alarms."""
    if cards:
        where = f" at {counted(len({one.lane for one in cards}), 'gateway')}"
        return incident_verdict(Counter(one.severity for one in cards), cards[0], where=where)
    if excess:
        name = max(excess, key=excess.__getitem__)
        detail = (
            f"The most, {excess[name]:,}, were at {name}. For incidents and their reasons,"
            " run `fedgrav detect` on that gateway's rows."
        )
        headline = (
            f"{counted(sum(excess.values()), 'row')} alarmed at {counted(len(excess), 'gateway')}"
        )
        return Verdict("bad", headline, detail)
    _, (missed, _) = tally.confusion.tolist()
    caveats = [f"{counted(missed, 'row')} labelled anomalous raised no alarm"] * bool(missed)
    caveats += ["not all of the input could be read"] * bool(plan.data and plan.source.problems)
    headline = "No incidents" if plan.are_streams else "No more alarms than chance gives"
    return quiet_verdict(headline, "Nothing in the tested rows needs your attention.", caveats)


def _heat_map(
    plan: Plan, results: Results, runs: Runs, excess: dict[str, int], clock: Clock
) -> HeatMap:
    names, cells = [*runs], {}
    places, along = _places(list(runs.values()), plan.are_streams, clock)
    n_cells = overview.n_cells(min(map(len, places), default=0))
    lanes = Lanes.blank(names, np.concatenate(places or [np.zeros(1)]), n_cells)
    spans: list[tuple[str, Incident, float, float]] = []
    for row, (name, run) in enumerate(runs.items()):
        lanes.add(row, places[row], run.scores)
        for incident in results.gateways[name].incidents:
            ends = np.interp(
                [incident.first_line, incident.last_line], run.batch.lines, places[row]
            )
            spans.append((name, incident, ends[0], ends[1]))
        if not plan.are_streams:  # among thousands of rows some always alarm; their share says more
            stretches = lanes.stretches(places[row])
            n_rows, n_alarms = (
                np.bincount(stretches, w, n_cells) for w in (None, run.scores > THRESHOLD)
            )
            cases = (
                n_rows == 0,
                2 * n_alarms > n_rows + 1,
                _is_beyond_chance(n_alarms, n_rows, plan),
            )
            cells[name] = np.select(cases, [BLANK, HOT, WARM], QUIET).tolist()
    cells = cells or dict(zip(names, overview.marks(lanes, spans), strict=True))
    rows = [
        _lane(name, results, excess)._replace(runs=overview.runs(cells.get(name, [BLANK])))
        for name in results.gateways
    ]
    meanings = overview.MEANINGS if plan.are_streams else _SHARES
    drawn = overview.heat_map("gateway", rows, lanes.edges, along, meanings)
    return drawn if along == clock else drawn._replace(start=0, end=0)


def _lane(name: str, results: Results, excess: dict[str, int]) -> Lane:
    """With no cells yet."""
    own = results.gateways[name]
    if own.federated.scores is None:
        return Lane(name, 1, "not judged", "waiting", ())
    if own.incidents:
        tone = tone_of(Counter(one.severity for one in own.incidents))
        rank = 2 + max(one.priority for one in own.incidents)
        return Lane(name, rank, "incidents", tone, (), f"{len(own.incidents):,} in all")
    if name in excess:
        return Lane(name, 2 + excess[name], "alarms", "bad", (), counted(excess[name], "row"))
    if (recall := own.federated.recall) is not None and recall < faults.CAUGHT:
        return Lane(name, 1, "missed attacks", "doubt", (), f"recall {recall:.0%}")
    return Lane(name, 0, "quiet", "good", ())


def _places(runs: Sequence[Scored], are_streams: bool, clock: Clock) -> tuple[list[Array], Clock]:
    """Times, if the gateways share them, or else row numbers."""
    times = [run.times for run in runs]
    if are_streams and times and not any(np.isnan(own).all() for own in times):
        spans = np.array([np.nanquantile(own, [0.02, 0.98]) for own in times])
        if np.median(np.diff(spans)) > SHARED_TIME * np.ptp(spans):
            return times, clock
    return [np.arange(1.0, len(own) + 1) for own in times], Clock("each gateway's tested row")


def _gains(results: Results, are_streams: bool) -> list[Section]:
    everyone, charts = list(results.gateways.values()), []
    for figure, (heading, spec) in known_figures(everyone).items():
        pairs = {
            name: (getattr(one.alone, figure), getattr(one.federated, figure))
            for name, one in results.gateways.items()
        }
        means = [mean_figure(everyone, side, figure) for side in ("alone", "federated")]
        charts.append(federation.gains(heading, pairs, means, spec))
    lead = "Each gateway on rows that it had not learnt: with its own model, then with the fleet's."
    if are_streams:
        lead += " False alarms include the window of rows that follows each fault."
    return [Section("Alone against federated", lead, charts)] if charts else []


def _tally(runs: Runs) -> accuracy.ScoreHistogram:
    tally = accuracy.ScoreHistogram()
    for run in runs.values():
        tally.add(run)
    return tally


def _exchange(results: Results, state: FleetState, runs: Runs) -> Section:
    fed_back = [
        federation.Point(f"kind of device {kind}", number, one.g1, one.bandwidth)
        for number, played in enumerate(results.rounds, 1)
        for kind, one in enumerate(played.profiles, 1)
    ]
    sizes = {name: results.bytes_up.get(name, 0) for name in results.gateways}
    sent = federation.bytes_sent(sizes, "Each gateway's largest summary.")
    return federation.section([*field_maps(state, runs), sent, *federation.feedback(fed_back)])
