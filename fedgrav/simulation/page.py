"""The report of a simulation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fedgrav.federation.server.rounds import FleetState
from fedgrav.numerics.compiled import Array
from fedgrav.pages import accuracy, federation, overview
from fedgrav.pages.field_map import field_maps
from fedgrav.pages.figures import THRESHOLD, Clock
from fedgrav.pages.incidents import badness, card, trouble
from fedgrav.pages.page import Card, Chart, Page, Section, Verdict, write
from fedgrav.pages.series import Lanes, Scored, excerpts
from fedgrav.simulation import curves
from fedgrav.simulation.hooks import SimulationHooks
from fedgrav.simulation.plan import Plan
from fedgrav.simulation.remote_page import remote_page
from fedgrav.simulation.results import Results, mean_figure
from fedgrav.simulation.tables import known_figures, to_json
from fedgrav.text import counted

DEMO_TITLE = "demo: synthetic pumping stations, with planted faults and an attack"
MOST_CARDS = 40
SHARED_TIME = 0.2  # gateways whose tests cover less of the whole span are aligned by row

Runs = Mapping[str, Scored]  # each gateway's test rows


def write_results(folder: Path, plan: Plan, hooks: SimulationHooks) -> Path:
    """Write results.json and the report, and say where the report is."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(to_json(hooks.results))
    assert hooks.state is not None
    outcome = hooks.results, hooks.state
    return write(page(plan, *outcome) if plan.holdings else remote_page(*outcome), folder)


def page(plan: Plan, results: Results, state: FleetState) -> Page:
    runs = _runs(plan, results, "federated")
    n_alarms = {name: int(np.sum(run.scores > THRESHOLD)) for name, run in runs.items()}
    worst = set(sorted(results.gateways, key=lambda n: -n_alarms.get(n, 0))[: overview.MOST_LANES])
    shown = [one.name for one in plan.holdings if one.name in worst]
    cards, n_tested = _cards(results, runs), sum(len(run.scores) for run in runs.values())
    total = sum(len(one.incidents) for one in results.gateways.values())
    return Page(
        title=DEMO_TITLE if plan.is_demo else plan.data or "a simulated fleet",
        verdict=_verdict(plan, results, cards, n_alarms),
        warnings=results.notices(),
        facts=[
            (f"{len(results.gateways):,}", "gateways"),
            (f"{n_tested:,}", "rows tested"),
            (f"{sum(n_alarms.values()):,}", "rows alarmed"),
            (f"{max(results.bytes_up.values(), default=0) / 1000:,.1f} kB", "largest upload"),
        ],
        overview=_overview({n: runs[n] for n in shown if n in runs}, plan, len(results.gateways)),
        cards=cards,
        n_incidents=total,
        sections=[
            *_gains(results, shown, plan.are_streams),
            *curves.sections(results),
            *accuracy.section(
                _tally(runs), _tally(_runs(plan, results, "alone")), results.confusion()
            ),
            _exchange(results, state, runs, shown),
        ],
        notes=plan.source.describe() if plan.data else (),
    )


def _runs(plan: Plan, results: Results, side: str) -> Runs:
    scores = {name: getattr(one, side).scores for name, one in results.gateways.items()}
    tested = (one for one in plan.holdings if scores.get(one.name) is not None)
    return {one.name: Scored(one.test, scores[one.name]) for one in tested}


def _cards(results: Results, runs: Runs) -> list[Card]:
    found = [(name, one) for name, own in results.gateways.items() for one in own.incidents]
    found.sort(key=lambda pair: badness(pair[1]), reverse=True)
    return [card(one, excerpts([one], [runs[name]])[0], name) for name, one in found[:MOST_CARDS]]


def _verdict(plan: Plan, results: Results, cards: list[Card], n_alarms: dict[str, int]) -> Verdict:
    if not n_alarms:
        detail = "Give each gateway more rows, or keep some back with --test-fraction."
        return Verdict("waiting", "No rows were scored", detail)
    if cards:
        troubled = [own.incidents for own in results.gateways.values() if own.incidents]
        severities = Counter(one.severity for incidents in troubled for one in incidents)
        return trouble(severities, cards[0], f" at {counted(len(troubled), 'gateway')}")
    if plan.are_streams or not any(n_alarms.values()):
        return Verdict("good", "No incidents", "Nothing in the tested rows needs your attention.")
    name = max(n_alarms, key=n_alarms.__getitem__)
    where = counted(sum(map(bool, n_alarms.values())), "gateway")
    detail = (
        f"The most, {n_alarms[name]:,}, were at {name}. For incidents and their reasons,"
        " run `fedgrav detect` on that gateway's rows."
    )
    return Verdict("bad", f"{counted(sum(n_alarms.values()), 'row')} alarmed at {where}", detail)


def _overview(runs: Runs, plan: Plan, n_all: int) -> Chart | None:
    if not runs:
        return None
    places, counts = _places(list(runs.values()), plan.are_streams)
    n_stretches = overview.n_stretches(len(runs), min(map(len, places)))
    lanes = Lanes.blank([*runs], np.concatenate(places), n_stretches)
    if plan.are_streams:
        for lane, run in enumerate(runs.values()):
            lanes.add(lane, places[lane], run.scores)
        return overview.of_scores(lanes, "gateway", n_all, counts)
    # Among thousands of independent rows some always alarm, so their share says more.
    shares = [
        lanes.means(own, run.scores > THRESHOLD)
        for own, run in zip(places, runs.values(), strict=True)
    ]
    clock = Clock(lanes.middles, counts)
    return overview.heat_map(
        lanes.names, lanes.middles, np.array(shares), clock, overview.SHARES, "gateway", n_all
    )


def _places(runs: Sequence[Scored], are_streams: bool) -> tuple[list[Array], str | None]:
    """Times, if the gateways share them, or else row numbers and what to call those."""
    times = [run.times for run in runs]
    if are_streams and not any(np.isnan(own).all() for own in times):
        spans = np.array([np.nanquantile(own, [0.02, 0.98]) for own in times])
        if np.median(np.diff(spans)) > SHARED_TIME * np.ptp(spans):
            return times, None
    return [np.arange(1.0, len(own) + 1) for own in times], "each gateway's tested rows, in order"


def _gains(results: Results, shown: list[str], are_streams: bool) -> list[Section]:
    everyone, charts = list(results.gateways.values()), []
    for figure, (heading, spec) in known_figures(everyone).items():
        pairs = {
            name: (getattr(one.alone, figure), getattr(one.federated, figure))
            for name, one in zip(shown, map(results.gateways.__getitem__, shown), strict=True)
        }
        means = [mean_figure(everyone, side, figure) for side in ("alone", "federated")]
        charts.append(federation.gains(heading, pairs, means, spec))
    lead = "Each gateway on rows that it had not learnt: with its own model, then with the fleet's."
    if are_streams:
        lead += " False alarms include the window of rows that follows each fault."
    return [Section("Alone against federated", lead, charts)] if charts else []


def _tally(runs: Runs) -> accuracy.Tally:
    tally = accuracy.Tally()
    for run in runs.values():
        tally.add(run)
    return tally


def _exchange(results: Results, state: FleetState, runs: Runs, shown: list[str]) -> Section:
    fed_back = [
        federation.Point(f"kind of device {kind}", number, one.g1, one.bandwidth)
        for number, played in enumerate(results.rounds, 1)
        for kind, one in enumerate(played.profiles, 1)
    ]
    sizes = {name: results.bytes_up.get(name, 0) for name in shown}
    sent = federation.bytes_sent(sizes, "Each gateway's largest summary.")
    return federation.section([*field_maps(state, runs), sent, *federation.feedback(fed_back)])
