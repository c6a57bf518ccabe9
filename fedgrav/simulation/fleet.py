"""`simulate`: the real Flower apps over a fleet in this process."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from fedgrav.detection.detector import Detector
from fedgrav.detection.fleet import FleetView, like_view
from fedgrav.features.encoding import as_frame, typed
from fedgrav.features.labels import NORMAL, UNKNOWN
from fedgrav.features.profile import Profile, window_length
from fedgrav.federation.attack_classifier import AttackClassifier
from fedgrav.federation.client.labelled import class_names
from fedgrav.federation.flower.client import client_app
from fedgrav.federation.flower.local import LocalGrid
from fedgrav.federation.flower.server import server_app
from fedgrav.federation.messages.summary import check_gateway_name
from fedgrav.federation.server.aggregation import Aggregation, vote
from fedgrav.federation.server.rounds import FleetState
from fedgrav.numerics.outliers import draw_seed
from fedgrav.pipeline import Settings
from fedgrav.simulation.hooks import SimulationHooks
from fedgrav.simulation.results import Results
from fedgrav.simulation.site import Holdings, SimulatedSite
from fedgrav.sources import Batch, concatenate

_NO_ROWS = concatenate([])


@dataclass(frozen=True, repr=False)
class Fleet:
    """A fleet after its last round."""

    _sites: dict[str, SimulatedSite]
    _state: FleetState
    results: Results

    @property
    def detectors(self) -> dict[str, Detector]:
        """Each gateway's detector."""
        return {name: site.detector() for name, site in self._sites.items()}

    @property
    def bytes_up(self) -> int:
        """The most that one gateway sent in one round, as encoded."""
        return max(self.results.bytes_up.values())

    @property
    def classifier(self) -> AttackClassifier | None:
        """The attack classifier of the commonest profile, or None if none was published."""
        site = self._site(None)
        return site.classifier(self._views(Profile(site.profile.columns)))

    def newcomer(self, like: str | None = None) -> Detector:
        """A detector with no history, for the commonest columns or devices `like` a gateway's."""
        site = self._site(like)
        if not (views := self._views(site.profile)):
            raise ValueError(
                "the fleet has no model: no such gateway has 30 normal rows, or windows, or more"
            )
        if like and (own := site.detector().online_).reservoir:
            views = list(like_view(views, own.sample(), 0)) or views
        return site.newcomer(views)

    def _views(self, profile: Profile) -> list[FleetView]:
        known = self._state.by_profile.get(profile)
        published = known.model(None, "", {}).published if known else ()
        return [FleetView(one, profile.n_numeric) for one in published]

    def _site(self, name: str | None) -> SimulatedSite:
        if name is not None:
            if name not in self._sites:
                raise ValueError(f"{name!r} is not a gateway")
            return self._sites[name]
        sites = list(self._sites.values())
        columns = [site.profile.columns for site in sites]
        return sites[columns.index(max(set(columns), key=lambda c: (columns.count(c), c)))]

    def __repr__(self) -> str:
        return f"<Fleet of {len(self._sites)} gateways after {len(self.results.rounds)} rounds>"


def simulate(
    gateways: Mapping[str, Any],
    labels: Mapping[str, Any] | None = None,
    rounds: int = 5,
    random_state: Any = None,
    *,
    false_alarm_rate: float = 0.001,
    window: int | str | None = None,
    aggregation: Aggregation = vote,
) -> Fleet:
    """Federate gateways, each with its own raw rows, through the apps that a deployment runs.

    Parameters
    ----------
    gateways
        Each gateway's history, as `Detector.fit` takes it. Gateways with the same columns and like
        rows share a model. A history may be short, or have no rows.
    labels
        For any of the gateways, a class for each row. Only normal and unlabelled rows teach the
        detectors; all labelled rows train the fleet's classifier.
    rounds
        How many times each gateway sends a summary.
    random_state
        Seeds all that is random.
    false_alarm_rate, window
        As for `Detector`.
    aggregation
        The server's rule for how much each of the gateways' groups of rows counts.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> fleet = simulate({name: rng.normal(size=(500, 3)) for name in "abc"}, random_state=0)
    >>> fleet.newcomer().verdict([[0, 0, 0], [9, 9, 9]]).tolist()
    ['normal', 'anomaly']
    """
    labels = labels or {}
    if not isinstance(gateways, Mapping) or not gateways:
        raise ValueError("simulate needs a dict of at least one gateway's name and rows")
    if not isinstance(rounds, Integral) or rounds < 1:
        raise ValueError(f"rounds must be a whole number from 1 up, not {rounds!r}")
    if strangers := labels.keys() - gateways.keys():
        raise ValueError(f"there are labels for {strangers.pop()!r}, which is not a gateway")
    seed, sites = draw_seed(random_state), {}
    length = window if window == "auto" else window_length(window) or "none"
    settings = Settings(false_alarm_rate, str(length), seed=seed)
    for name, X in gateways.items():
        try:
            if _is_blank(X):  # it takes the columns of the first gateway that has any
                X = next((rows for rows in gateways.values() if not _is_blank(rows)), X)
                X = as_frame(X, allow_empty=True)[:0]
            history = _batch(X, labels.get(name))
            holdings = Holdings(check_gateway_name(str(name)), history, _NO_ROWS)
            sites[name] = SimulatedSite(holdings, settings)
        except ValueError as error:
            raise ValueError(f"gateway {name!r}: {error}") from error
    _check_classes([site.history for site in sites.values()])
    results = run(list(sites.values()), hooks := SimulationHooks(rounds, seed), aggregation)
    for notice in results.notices():
        warnings.warn(notice, stacklevel=2)
    assert hooks.state is not None
    return Fleet(sites, hooks.state, results)


def run(
    sites: Sequence[SimulatedSite], hooks: SimulationHooks, aggregation: Aggregation = vote
) -> Results:
    """Run the two apps over `sites`."""
    client = client_app(lambda node: nullcontext(sites[node.node_config["partition-id"]]))
    LocalGrid(client, len(sites)).serve(server_app(lambda *_: hooks, aggregation))
    for gateway, reason in hooks.results.failures.items():
        raise RuntimeError(f"gateway {gateway!r} failed: {reason}")
    return hooks.results


def _check_classes(histories: list[Batch]) -> None:
    classes = {
        name for rows in histories if rows.labels is not None for name in rows.labels.categories
    }
    if len(classes) == 1 and NORMAL not in classes:
        raise ValueError(f"the labels have one class, {classes.pop()!r}: label normal rows too")


def _is_blank(X: Any) -> bool:
    return X == [] if isinstance(X, list) else getattr(X, "shape", None) in [(0,), (0, 0)]


def _batch(X: Any, labels: Any) -> Batch:
    frame = typed(as_frame(X, allow_empty=True))
    lines = np.arange(len(frame))
    if labels is None:
        return Batch(frame, lines)
    which, names = class_names(labels)
    if len(which) != len(frame):
        raise ValueError(f"there are {len(frame)} rows but {len(which)} labels")
    classes = np.array([None if name == UNKNOWN else name for name in names], object)
    return Batch(frame, lines, labels=pd.Categorical(classes[which]))
