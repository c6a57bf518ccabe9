"""`fedgrav simulate` and `fedgrav demo`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

from typer import Argument, Option

from fedgrav.cli import options

if TYPE_CHECKING:
    from fedgrav.simulation.plan import Plan
    from fedgrav.simulation.results import Results


def simulate(
    data: Annotated[
        str, Argument(metavar="FILE|DIR", help="A file, or a folder with one for each gateway.")
    ],
    node: Annotated[
        str | None, Option(metavar="COL", help="The column that names each row's gateway.")
    ] = None,
    nodes: Annotated[
        int | None, Option(metavar="N", help="Deal the rows to N gateways; for one file, 10.")
    ] = None,
    time: options.Time = None,
    device: options.Device = None,
    label: options.Label = None,
    normal: options.Normal = None,
    ignore: options.Ignore = None,
    window: options.Window = None,
    false_alarm_rate: options.FalseAlarmRate = 0.001,
    test_fraction: Annotated[
        float, Option(metavar="F", help="The share of each gateway's rows to test on.")
    ] = 0.4,
    rounds: Annotated[int, Option(metavar="N", help="Exchanges with each gateway.")] = 5,
    seed: options.Seed = 0,
    out: options.Out = None,
    json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Run a federation over your own data, and compare each gateway alone and federated.

    Example: fedgrav simulate flows.csv --nodes 20 --label attack --out results
    """
    from fedgrav.simulation import tables
    from fedgrav.simulation.plan import Plan

    if not data:
        raise ValueError("give a file or a folder")
    roles = time, device, label, normal, tuple(ignore or ())
    how = window or "", false_alarm_rate, test_fraction, rounds, seed
    plan = Plan(data, node, nodes, *roles, *how)
    print(*plan.source.describe(), sep="\n", file=sys.stderr)
    results = _run(plan, out)
    if json:
        print(tables.to_json(results))
    else:
        tables.show(results)
    if out:
        _point_to_report(out, sys.stderr)


def demo(
    seed: options.Seed = 0,
    out: Annotated[
        Path, Option(metavar="DIR", help="A folder for the report and the results.")
    ] = Path("fedgrav-demo"),
) -> None:
    """Federate six synthetic pumping stations, offline, and show what they find.

    Example: fedgrav demo --out results
    """
    print(
        "Six pumping stations learn 2.5 hours of their own readings, federate, and watch 10 more\n"
        "hours with drift, a spike, a leak, a stuck sensor, a surge and a flood of requests.\n"
        "The first run compiles the kernels, which takes a while.\n",
        flush=True,
    )
    from fedgrav.simulation import synthetic, tables
    from fedgrav.simulation.plan import Plan

    results = _run(Plan(seed=seed), out)
    tables.show(results, with_classes=False)
    named = [
        name
        for name, assessment in list(results.gateways.items())[1:]
        if any(incident.attack == synthetic.ATTACK for incident in assessment.incidents)
    ]
    print(
        f"Only station-1 had labelled a {synthetic.ATTACK}. It was named at",
        f"{', '.join(named) or 'no other station'}.",
    )
    _point_to_report(out, sys.stdout)


def _point_to_report(out: Path, stream: TextIO) -> None:
    from fedgrav.report.page import REPORT_FILE

    print(f"\nThe report is in {out / REPORT_FILE}; open it in a browser.", file=stream)


def _run(plan: "Plan", out: Path | None) -> "Results":
    from rich.console import Console
    from rich.progress import Progress

    from fedgrav.simulation.fleet import run
    from fedgrav.simulation.host import SimulationHost
    from fedgrav.simulation.page import write_results

    if out:
        out.mkdir(parents=True, exist_ok=True)
    with Progress(console=Console(stderr=True), redirect_stdout=False) as progress:
        learning = progress.track(plan.holdings, description="Learning alone")
        sites = [plan.started(holdings) for holdings in learning]
        rounds = progress.add_task("Federating", total=plan.rounds + 1)
        host = SimulationHost(plan.rounds, plan.seed, on_round=lambda _: progress.advance(rounds))
        results = run(sites, host)
        progress.update(rounds, completed=plan.rounds + 1)
    if out:
        write_results(out, plan, host)
    return results
