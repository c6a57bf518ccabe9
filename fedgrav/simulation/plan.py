"""From the options of a simulation to each gateway's rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.settings import Settings
from fedgrav.simulation import synthetic
from fedgrav.simulation.site import Holdings, SimulatedSite, SiteState
from fedgrav.sources import Batch, Gateways, Overrides, concatenate, read_gateways
from fedgrav.sources.limits import MAX_GATEWAYS
from fedgrav.streams.signals import parse_overrules

USUAL_GATEWAYS = 10


@dataclass(frozen=True)
class Plan:
    """The options of `fedgrav simulate` and of `flwr run`. With no `data` it is the demo."""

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

    def __post_init__(self) -> None:
        if self.node and self.nodes:
            raise ValueError("give either node or nodes, not both")
        if self.nodes is not None and not 1 <= self.nodes <= MAX_GATEWAYS:
            raise ValueError(f"nodes must be from 1 to {MAX_GATEWAYS:,}, not {self.nodes}")
        if not 0 <= self.test_fraction < 1:
            raise ValueError(f"the test fraction must lie in [0, 1), not {self.test_fraction}")
        if self.rounds < 1:
            raise ValueError(f"rounds must be 1 or more, not {self.rounds}")

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Plan":
        """From Flower's run config, in which "" and a `nodes` of 0 stand for nothing given."""
        given = {field.name: config.get(field.name.replace("_", "-"), "") for field in fields(cls)}
        for name in "ignore", "watch", "kind":
            given[name] = tuple(filter(None, map(str.strip, given[name].split(","))))
        given |= {"nodes": given["nodes"] or "", "window": str(given["window"])}
        return cls(**{name: value for name, value in given.items() if value != ""})

    @cached_property
    def settings(self) -> Settings:
        zone, kinds = self.timezone or "", parse_overrules(self.kind)
        return Settings(
            self.false_alarm_rate, self.window, seed=self.seed, timezone=zone, kinds=kinds
        )

    @cached_property
    def source(self) -> Gateways:
        roles = self.time, self.device, self.label, self.normal, self.ignore, self.node
        return read_gateways(self.data, Overrides(*roles, watch=self.watch, timezone=self.timezone))

    @cached_property
    def are_streams(self) -> bool:
        return not self.data or self.settings.window_for(self.source.timed, 1.0) is not None

    @cached_property
    def holdings(self) -> list[Holdings]:
        """Streams are tested on their latest rows, and independent rows on a random part."""
        if not self.data:
            return synthetic.fleet(self.nodes or synthetic.GATEWAYS, self.seed)
        rng, holdings = np.random.default_rng(self.seed), []
        for name, batch in self._gateways(rng):
            batch = replace(batch, lines=np.arange(len(batch)))  # unique, whatever the files
            places = (
                _places(batch) if self.are_streams else rng.permutation(len(batch)) / len(batch)
            )
            is_test = places >= 1 - self.test_fraction
            if len(batch.readings.columns):
                holdings.append(Holdings(name, batch.take(~is_test), batch.take(is_test)))
        return holdings

    def dealt_to(self, n_gateways: int) -> "Plan":
        """With this many gateways, unless the options or the data say how many there are."""
        is_settled = self.node or self.nodes or (self.data and Path(self.data).is_dir())
        return self if is_settled else replace(self, nodes=n_gateways)

    def site(self, holdings: Holdings, state: SiteState | None = None) -> SimulatedSite:
        """A gateway in the given state, or else one that has just learnt its history."""
        settings = self.settings if self.are_streams else replace(self.settings, window="none")
        return SimulatedSite(holdings, settings, state)

    def _gateways(self, rng: np.random.Generator) -> Iterator[tuple[str, Batch]]:
        """As the data has them, or else dealt out: streams by device, or in stretches."""
        batches = self.source.batches
        if not self.nodes and (self.node or len(batches) > 1):
            yield from batches.items()
            return
        rows = concatenate(list(batches.values()))
        n_devices = 0 if rows.devices is None else len(rows.devices.categories)
        if self.are_streams and rows.devices is not None and n_devices > 1:
            count = min(self.nodes or USUAL_GATEWAYS, n_devices)
            homes = rows.devices.codes.astype(int) % count
        else:
            count = self.nodes or USUAL_GATEWAYS
            order = np.arange(len(rows)) if self.are_streams else rng.permutation(len(rows))
            homes = order * count // len(rows)
        for home in range(count):
            yield f"gateway {home + 1:0{len(str(count))}}", rows.take(np.flatnonzero(homes == home))


def _places(batch: Batch) -> Array:
    """How far through its device's rows each row is, from 0 toward 1."""
    devices = pd.Series(0 if batch.devices is None else batch.devices.codes, range(len(batch)))
    rows = devices.groupby(devices)
    return (rows.cumcount() / rows.transform("size")).to_numpy()
