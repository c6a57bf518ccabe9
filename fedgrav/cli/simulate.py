"""`fedgrav simulate` and `fedgrav demo`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from click import argument, command, option

from fedgrav.cli import options
from fedgrav.cli.process import loading

if TYPE_CHECKING:
    from fedgrav.simulation.plan import Plan
    from fedgrav.simulation.results import Results


@command()
@argument("data", metavar="FILE|DIR")
@option("--node", metavar="COL", help="The column that names each row's gateway.")
@option("--nodes", metavar="N", type=int, help="Deal the rows to N gateways; for one file, 10.")
@option(
    "--partition",
    metavar="HOW",
    help="Deal independent rows iid, by class, or skewed by dirichlet:ALPHA.",
)
@options.columns
@options.labels
@options.detector
@option(
    "--test-fraction", metavar="F", default=0.4, help="The share of each gateway's rows to test on."
)
@option("--shared-test", is_flag=True, help="Test every gateway on the whole fleet's test rows.")
@option("--rounds", metavar="N", default=5, help="Exchanges with the gateways.")
@option("--participation", metavar="F", default=1.0, help="The share of gateways in each round.")
@option("--infected", metavar="K", default=0, help="Gateways that learn attacks as normal.")
@option("--contamination", metavar="F", default=0.1, help="The attacks' share of what those learn.")
@option("--baseline", metavar="autoencoder", help="Also train an autoencoder by FedAvg.")
@options.seed
@option("--seeds", metavar="N", default=1, help="Run N times, with seeds that count up.")
@options.out()
@options.as_json
def simulate(data: str, out: Path | None, as_json: bool, **choices: Any) -> None:
    """Run a federation over your own data.

    It compares each gateway alone, federated, as a newcomer and with all rows pooled, by round.
    A folder holds a file or a subfolder for each gateway.

    Example: fedgrav simulate flows.csv --nodes 20 --out results
    """
    with loading():
        from fedgrav.simulation import tables
        from fedgrav.simulation.plan import Plan

    if not data:
        raise ValueError("give a file or a folder")
    plan = Plan(data, **choices)
    results = _run(plan, out)
    if as_json:
        print(tables.to_json(results))
    else:
        tables.show(results)
    if out:
        _point_to_report(out, sys.stderr)


@command()
@options.seed
@options.out(default="fedgrav-demo")
def demo(seed: int, out: Path) -> None:
    """Federate six synthetic pumping stations, offline.

    Example: fedgrav demo --out results
    """
    print(
        "Six pumping stations federate, and then watch 10 hours with a spike, a leak, a stuck\n"
        "sensor, a surge and a flood of requests. Five have 11 hours of history; in that of\n"
        "station-5 an intruder has been at work unnoticed. Station-6 is new, and has none.\n",
        flush=True,
    )
    with loading():
        from fedgrav.simulation import tables
        from fedgrav.simulation.demo import conclusions
        from fedgrav.simulation.plan import Plan

    results = _run(plan := Plan(seed=seed), out)
    tables.show(results, is_brief=True)
    print("", *conclusions(plan.holdings, results), sep="\n")
    _point_to_report(out, sys.stdout)


def _point_to_report(out: Path, stream: TextIO) -> None:
    from fedgrav.pages.page import REPORT_FILE

    print(f"\nThe report is in {out / REPORT_FILE}; open it in a browser.", file=stream)


def _run(plan: "Plan", out: Path | None) -> "Results":
    with loading():
        from rich.console import Console
        from rich.progress import Progress

        from fedgrav.pipeline.assumptions import assumptions
        from fedgrav.simulation.experiment import run_plan
        from fedgrav.simulation.page import write_results

    gateways = plan.holdings  # whatever is wrong with the plan comes out before any other line
    if out:
        out.mkdir(parents=True, exist_ok=True)
    if plan.data:
        print(*plan.source.describe(), sep="\n", file=sys.stderr)
    console = Console(stderr=True, quiet=not sys.stderr.isatty())
    with Progress(console=console, redirect_stdout=False) as progress:
        # Not `progress.track`: after Ctrl-C it waits at exit, for ever, for a thread of its own.
        learning = progress.add_task("Learning alone", total=plan.seeds * len(gateways))
        rounds = progress.add_task("Federating", total=plan.seeds * plan.rounds + 1)
        sites, hooks = run_plan(
            plan, lambda: progress.advance(learning), lambda: progress.advance(rounds)
        )
        progress.update(rounds, completed=plan.seeds * plan.rounds + 1)
    detectors = (one for site in sites for one in site.pipeline.detectors())
    for line in assumptions(detectors) if plan.data else ():
        print(line, file=sys.stderr)
    if out:
        write_results(out, plan, hooks)
    return hooks.results
