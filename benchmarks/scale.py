"""A fleet of a thousand gateways: in one process, on Ray, and at the server. It needs no data."""

import os
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.measures import timed
from fedgrav import simulate
from fedgrav.federation.server.rounds import FleetState, advance
from fedgrav.simulation.experiment import run
from fedgrav.simulation.hooks import SimulationHooks
from fedgrav.simulation.plan import Plan
from fedgrav.storage import codec

ROWS, COLUMNS = 500, 20  # at each gateway
SIZES = 100, 1000
ROUNDS = 3  # on Ray, and at the server

EVERY_OPTION = {
    "partition": "dirichlet:0.5",
    "participation": 0.5,
    "test_fraction": 0.4,
    "shared_test": True,
    "baseline": "autoencoder",
}

# Loopback is the only network, and nothing outlives the command.
OFFLINE = [
    *("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && "$@"', "sh"),
]


def _rows(n_gateways: int) -> pd.DataFrame:
    """Correlated readings, of which one in ten is an attack."""
    rng, n_rows = np.random.default_rng(0), n_gateways * ROWS
    mixing = rng.normal(size=(5, COLUMNS))
    values = rng.normal(size=(n_rows, 5)) @ mixing + rng.normal(size=(n_rows, COLUMNS))
    values[::10, 0] += 6
    labels = np.where(np.arange(n_rows) % 10, "normal", "attack")
    return pd.DataFrame(values).add_prefix("x").assign(label=labels)


def _plan(folder: str, n_gateways: int, with_labels: bool) -> Plan:
    path, rows = Path(folder, "rows.parquet"), _rows(n_gateways)
    (rows if with_labels else rows.drop(columns="label")).to_parquet(path)
    return Plan(str(path), nodes=n_gateways, test_fraction=0.0, rounds=ROUNDS)


def _simulate(n_gateways: int, kind: str) -> tuple[float, float]:
    """Processor seconds, and the peak MB of this process."""
    for count in 10, n_gateways:  # the first run loads the kernels
        rows, options = _rows(count), {"nodes": count}
        labels = rows.pop("label")
        if kind == "every option":
            options |= EVERY_OPTION | {"infected": count // 10}
        job = partial(simulate, rows, None if kind == "no labels" else labels, 5, 0, **options)
        seconds = timed(job)[1]
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return seconds, int(peak) / 1e3


def in_process(data: Path) -> pd.DataFrame:
    """`simulate` for 5 rounds, with 500 rows of 20 columns at each gateway."""
    table = {}
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for kind in "no labels", "labels", "every option":
            costs = [pool.submit(_simulate, size, kind).result() for size in SIZES]
            for size, (seconds, megabytes) in zip(SIZES, costs, strict=True):
                table[kind, size] = seconds, seconds / costs[0][0], megabytes
    index = pd.MultiIndex.from_tuples(table, names=["with", "gateways"])
    return pd.DataFrame(table.values(), index, ["s", "times the smallest", "peak MB"])


def _on_ray(plan: Plan, home: str) -> list[float]:
    """The seconds of each round under `flwr run`, with a worker on each core."""
    Path(home, "ray_bootstrap_config.yaml").touch()  # or Ray looks for a cloud to report
    environment = os.environ | {
        "HOME": home,
        "FLWR_HOME": home,
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_TELEMETRY_ENABLED": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    command = [
        *(*OFFLINE, "flwr", "run", str(Path(__file__).parents[1]), "--stream"),
        f"--federation-config=num-supernodes={plan.nodes} client-resources-num-cpus=1",
        f"--run-config=data='{plan.data}' rounds={plan.rounds} test-fraction=0.0",
    ]
    log = subprocess.check_output(command, env=environment, stderr=subprocess.STDOUT, text=True)
    if f"mean of {plan.nodes:,}" not in log:  # `flwr run` exits 0 even if the run fails
        raise RuntimeError(f"the run on Ray failed:\n{log}")
    return [float(seconds) for seconds in re.findall(r"MetricRecord: {'seconds': ([\d.]+)", log)]


def beside_ray(data: Path) -> pd.DataFrame:
    """Seconds on the clock for a round of the same apps, after the first, with no labels."""
    table = {}
    for size in SIZES:
        with TemporaryDirectory() as folder:
            plan, host = _plan(folder, size, with_labels=False), SimulationHooks(ROUNDS, 0)
            run([plan.site(holdings) for holdings in plan.holdings], host)
            ours, theirs = np.mean(host.round_seconds[1:]), np.mean(_on_ray(plan, folder)[1:])
        table[size] = {"in process": ours, "Flower on Ray": theirs, "ratio": theirs / ours}
    return pd.DataFrame(table).T.rename_axis("gateways")


def _recorded_rounds(plan: Plan) -> list[list[bytes]]:
    """What each gateway sends in each round."""
    sites = [plan.site(holdings) for holdings in plan.holdings]
    state, rounds = FleetState(0), []
    for _ in range(ROUNDS):
        models = [codec.encode(state.model_for(state.audience(site.name))) for site in sites]
        replies = {s.name: s.exchange(model) for s, model in zip(sites, models, strict=True)}
        state = advance(state, replies)
        rounds.append(list(replies.values()))
    return rounds


def merge(data: Path) -> pd.DataFrame:
    """The server's processor time for a round, from the summaries' bytes to the next model.

    Larger fleets repeat the summaries of 100 gateways under other names.
    """
    table = {}
    for with_labels in False, True:
        with TemporaryDirectory() as folder:
            rounds = _recorded_rounds(_plan(folder, 100, with_labels))
        for size in *SIZES, 5000:
            state, seconds = FleetState(0), 0.0
            for sent in rounds:
                state, spent = timed(advance, state, {str(n): sent[n % 100] for n in range(size)})
                seconds += spent / ROUNDS
                assert not state.refused
            table[with_labels, size] = seconds, 1000 * seconds / size
    index = pd.MultiIndex.from_tuples(table, names=["labels", "gateways"])
    return pd.DataFrame(table.values(), index, ["s", "ms a gateway"])


TABLES = in_process, beside_ray, merge
