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
@options.time
@options.device
@options.label
@options.normal
@options.ignore
@options.watch
@options.kind
@options.timezone
@options.window
@options.false_alarm_rate
@option(
    "--test-fraction", metavar="F", default=0.4, help="The share of each gateway's rows to test on."
)
@option("--rounds", metavar="N", default=5, help="Exchanges with each gateway.")
@options.seed
@options.out()
@options.as_json
def simulate(data: str, out: Path | None, as_json: bool, **choices: Any) -> None:
    """Run a federation over your own data.

    It compares each gateway alone and federated. A folder holds a file or a subfolder for each.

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
        from fedgrav.simulation.conclusions import conclusions
        from fedgrav.simulation.plan import Plan

    results = _run(plan := Plan(seed=seed), out)
    tables.show(results, with_classes=False)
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
        from fedgrav.simulation.fleet import run
        from fedgrav.simulation.hooks import SimulationHooks
        from fedgrav.simulation.page import write_results

    gateways = plan.holdings  # whatever is wrong with the plan comes out before any other line
    if out:
        out.mkdir(parents=True, exist_ok=True)
    if plan.data:
        print(*plan.source.describe(), sep="\n", file=sys.stderr)
    console = Console(stderr=True, quiet=not sys.stderr.isatty())
    with Progress(console=console, redirect_stdout=False) as progress:
        # Not `progress.track`: after Ctrl-C it waits at exit, for ever, for a thread of its own.
        learning, sites = progress.add_task("Learning alone", total=len(gateways)), []
        for holdings in gateways:
            sites.append(plan.site(holdings))
            progress.advance(learning)
        detectors = (one for site in sites for one in site.pipeline.detectors())
        for line in assumptions(detectors) if plan.data else ():
            print(line, file=sys.stderr)
        rounds = progress.add_task("Federating", total=plan.rounds + 1)
        hooks = SimulationHooks(plan.rounds, plan.seed, on_round=lambda _: progress.advance(rounds))
        results = run(sites, hooks)
        progress.update(rounds, completed=plan.rounds + 1)
    if out:
        write_results(out, plan, hooks)
    return results
