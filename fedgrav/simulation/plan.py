"""From the options of an experiment to each gateway's rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedgrav.federation.messages.summary import check_gateway_name
from fedgrav.federation.server.aggregation import Aggregation, vote
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.settings import Settings
from fedgrav.simulation import partitions, synthetic
from fedgrav.simulation.site import Holdings, SimulatedSite
from fedgrav.sources import Batch, Gateways, Overrides, concatenate, read_gateways
from fedgrav.sources.limits import MAX_GATEWAYS
from fedgrav.streams.signals import parse_overrules

USUAL_GATEWAYS = 10
MOST_SHARED_ROWS = 10_000  # every gateway scores them, so more would cost the square of the fleet
N_SEEDS = 2**32

_COUNTS = {"nodes": 1, "rounds": 1, "seeds": 1, "seed": 0, "infected": 0}  # the least of each
_FOR_ROWS = "partition", "infected", "shared_test", "baseline"  # which must be independent


@dataclass(frozen=True)
class Plan:
    """The options of `fedgrav simulate`, `fedgrav.simulate` and `flwr run`.

    Rows are read from `data`, unless they are `given`. With neither it is the demo. `tests` are
    test rows that are given too: one batch for all gateways, or one for each.
    """

    data: str = ""
    node: str | None = None
    nodes: int | None = None
    time: str | None = None
    device: str | None = None
    label: str | None = None
    normal: str | None = None
    ignore: tuple[str, ...] = ()
    watch: tuple[str, ...] = ()
    window: str = ""
    false_alarm_rate: float = 0.001
    test_fraction: float = 0.4
    rounds: int = 5
    seed: int = 0
    kind: tuple[str, ...] = ()
    timezone: str | None = None
    partition: str | None = None
    participation: float = 1.0
    infected: int = 0
    contamination: float = 0.1
    shared_test: bool = False
    baseline: str | None = None
    seeds: int = 1
    given: Gateways | None = field(default=None, compare=False)
    tests: Batch | Mapping[str, Batch] | None = field(default=None, compare=False)
    aggregation: Aggregation = field(default=vote, compare=False)
    scorers: Sequence[Any] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        for name, least in _COUNTS.items():
            value = getattr(self, name)
            is_count = isinstance(value, Integral) and int(value) >= least
            if not (is_count or (name == "nodes" and value is None)):
                raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}")
        if self.node and (self.nodes or self.partition):
            raise ValueError("node names each row's gateway, so give neither nodes nor a partition")
        if self.nodes and self.nodes > MAX_GATEWAYS:
            raise ValueError(f"nodes must be at most {MAX_GATEWAYS:,}, not {self.nodes:,}")
        _check_share("the test fraction", self.test_fraction, "[0, 1)")
        _check_share("participation", self.participation, "(0, 1]")
        _check_share("contamination", self.contamination, "(0, 1)")
        if self.partition:
            partitions.concentration(str(self.partition))
        if self.baseline not in (None, "autoencoder"):
            raise ValueError(f'the only baseline is "autoencoder", not {self.baseline!r}')
        if (self.shared_test or self.baseline) and not (self.test_fraction or self.tests):
            raise ValueError("a shared test or a baseline needs test rows: give a test fraction")
        if self.is_demo and (option := self._option_for_rows):
            raise ValueError(f"{option} needs the run's own data, to deal out to the gateways")

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Plan":
        """From Flower's run config, in which "" and a `nodes` of 0 stand for nothing given."""
        given = {name: config.get(name.replace("_", "-"), "") for name in _OPTIONS}
        for name in "ignore", "watch", "kind":
            given[name] = tuple(filter(None, map(str.strip, str(given[name]).split(","))))
        given |= {name: str(given[name]) for name in ("window", "normal")}
        given["nodes"] = given["nodes"] or ""
        return cls(**{name: value for name, value in given.items() if value != ""})

    def options(self) -> dict[str, Any]:
        """As plain data, with the names of what was plugged in."""
        values = {name: getattr(self, name) for name in _OPTIONS}
        return {k: v.item() if isinstance(v, np.generic) else v for k, v in values.items()} | {
            "aggregation": getattr(self.aggregation, "__name__", type(self.aggregation).__name__),
            "scorers": [type(scorer).__name__ for scorer in self.scorers],
        }

    @property
    def is_demo(self) -> bool:
        return not self.data and self.given is None

    @cached_property
    def settings(self) -> Settings:
        zone, kinds = self.timezone or "", parse_overrules(self.kind)
        return Settings(
            self.false_alarm_rate, self.window, seed=self.seed, timezone=zone, kinds=kinds
        )

    @cached_property
    def settings_of_sites(self) -> Settings:
        return self.settings if self.are_streams else replace(self.settings, window="none")

    @cached_property
    def source(self) -> Gateways:
        if self.given is not None:
            return self.given
        roles = self.time, self.device, self.label, self.normal, self.ignore, self.node
        return read_gateways(self.data, Overrides(*roles, watch=self.watch, timezone=self.timezone))

    @cached_property
    def are_streams(self) -> bool:
        """Whether rows are replayed in their order: timed readings, or each site's flow log."""
        if self.is_demo:
            return True
        are_logs = all(rows.flows is not None for rows in self.source.batches.values())
        are_sites = are_logs and self._n_dealt in (None, 1) and not self._option_for_rows
        return self.settings.window_for(self.source.timed or are_sites, 1.0) is not None

    @cached_property
    def holdings(self) -> list[Holdings]:
        """Streams are tested on their latest rows, and independent rows on a random part."""
        if self.is_demo:
            return synthetic.fleet(self.nodes or synthetic.GATEWAYS, self.seed)
        if self.are_streams and (option := self._option_for_rows):
            raise ValueError(f'{option} is for independent rows, not streams: set window to "none"')
        rng = np.random.default_rng(self.seed)
        dealt = [(name, rows) for name, rows in self._gateways(rng) if len(rows.readings.columns)]
        fleet = [self._split(check_gateway_name(name), rows, rng) for name, rows in dealt]
        if self.shared_test and not isinstance(self.tests, Batch):
            everything = concatenate([one.test for one in fleet])
            shared = everything.take(rng.permutation(len(everything))[:MOST_SHARED_ROWS])
            fleet = [replace(one, test=shared) for one in fleet]
        if self.infected:
            fleet = partitions.infect(fleet, self.infected, self.contamination, rng)
        return fleet

    def dealt_to(self, n_gateways: int) -> "Plan":
        """With this many gateways, unless the options or the data say how many there are."""
        is_folder = bool(self.data) and Path(self.data).is_dir() and not self.partition
        return self if self.node or self.nodes or is_folder else replace(self, nodes=n_gateways)

    def with_seed(self, seed: int) -> "Plan":
        """The same experiment under another seed. The data is not read again."""
        if seed == self.seed:
            return self
        return replace(self, seed=seed, given=None if self.is_demo else self.source)

    def by_seed(self) -> Iterator["Plan"]:
        """This plan, and those of the seeds that follow its own."""
        return (self.with_seed((self.seed + step) % N_SEEDS) for step in range(self.seeds))

    def site(self, holdings: Holdings) -> SimulatedSite:
        """A gateway that has just learnt its history."""
        return SimulatedSite(holdings, self.settings_of_sites, scorers=self.scorers)

    @property
    def _option_for_rows(self) -> str | None:
        return next((name.replace("_", "-") for name in _FOR_ROWS if getattr(self, name)), None)

    @property
    def _n_dealt(self) -> int | None:
        """How many gateways the rows are dealt to, or None if the data says whose they are."""
        is_lone_file = bool(self.data) and not self.node and len(self.source.batches) == 1
        return self.nodes or (USUAL_GATEWAYS if self.partition or is_lone_file else None)

    def _gateways(self, rng: np.random.Generator) -> Iterator[tuple[str, Batch]]:
        """As the data has them, or else dealt out: streams by device, or in stretches."""
        batches = self.source.batches
        if not (count := self._n_dealt):
            yield from batches.items()
            return
        rows = concatenate(list(batches.values()))
        if not self.are_streams:
            homes = partitions.deal(rows, count, self.partition or "iid", rng, self.seed)
        elif rows.devices is not None and (n_devices := len(rows.devices.categories)) > 1:
            count = min(count, n_devices)
            homes = rows.devices.codes.astype(int) % count
        else:
            homes = np.arange(len(rows)) * count // len(rows)
        order = np.argsort(homes, kind="stable")
        parts = np.split(order, homes[order].searchsorted(np.arange(1, count)))
        for home, own in enumerate(parts, 1):
            yield f"gateway {home:0{len(str(count))}}", rows.take(own)

    def _split(self, name: str, rows: Batch, rng: np.random.Generator) -> Holdings:
        rows = replace(rows, lines=np.arange(len(rows)))  # unique, whatever the files
        if self.tests is not None:
            test = self.tests if isinstance(self.tests, Batch) else self.tests.get(name)
            if test and (lacking := set(rows.readings) - set(test.readings)):
                raise ValueError(f"the test rows lack the column {min(map(str, lacking))!r}")
            return Holdings(name, rows, test or rows.take(slice(0)))
        places = _places(rows) if self.are_streams else rng.permutation(len(rows)) / len(rows)
        is_test = places >= 1 - self.test_fraction
        return Holdings(name, rows.take(~is_test), rows.take(is_test))


_OPTIONS = [one.name for one in fields(Plan) if one.compare]


def _check_share(name: str, value: object, interval: str) -> None:
    ends = [0] * interval.startswith("[") + [1] * interval.endswith("]")
    if not (isinstance(value, Real) and (0 < float(value) < 1 or value in ends)):
        raise ValueError(f"{name} must lie in {interval}, not {value!r}")


def _places(batch: Batch) -> Array:
    """How far through its device's rows, or its flow log, each row is, from 0 toward 1."""
    codes = 0 if batch.devices is None or batch.are_flows else batch.devices.codes
    devices = pd.Series(codes, range(len(batch)))
    rows = devices.groupby(devices)
    return (rows.cumcount() / rows.transform("size")).to_numpy()
