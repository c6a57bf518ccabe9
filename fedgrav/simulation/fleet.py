"""`simulate`: the real Flower apps over a fleet in this process."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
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
from fedgrav.federation.server.aggregation import Aggregation, vote
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.outliers import draw_seed
from fedgrav.simulation.experiment import run_plan
from fedgrav.simulation.hooks import SimulationHooks
from fedgrav.simulation.plan import USUAL_GATEWAYS, Plan
from fedgrav.simulation.results import Results
from fedgrav.simulation.site import SimulatedSite, attacks_and_normals
from fedgrav.sources import Batch, Gateways


@dataclass(frozen=True, repr=False)
class Fleet:
    """A fleet after its last round. With several seeds, all but `comparison` is of the first."""

    _sites: dict[str, SimulatedSite]
    _plan: Plan
    _hooks: SimulationHooks

    @property
    def results(self) -> Results:
        """All that the server heard."""
        return self._hooks.results

    @property
    def comparison(self) -> pd.DataFrame:
        """The mean gateway's test figures and bytes, by seed, round and detector."""
        return self.results.comparison

    @property
    def histories(self) -> dict[str, pd.DataFrame]:
        """The rows that each gateway's detector was given, for a baseline of your own."""
        return {
            name: site.history.readings[~attacks_and_normals(site.history)[0]]
            for name, site in self._sites.items()
        }

    def scores(self, detector: str = "federated") -> dict[str, Array]:
        """By gateway, the last scores of its test rows under one of the comparison's detectors."""
        found = {
            side: {name: getattr(one, side) for name, one in self.results.gateways.items()}
            for side in ("alone", "federated")
        } | self.results.references
        if detector not in found:
            raise ValueError(f"there are scores of {', '.join(found)}, but none of {detector!r}")
        return {name: one.scores for name, one in found[detector].items() if one.scores is not None}

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write results.json and the report, as `fedgrav simulate` does, and give the latter."""
        from fedgrav.simulation.page import write_results  # only now, since it loads the pages

        return write_results(Path(folder), self._plan, self._hooks)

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
        assert self._hooks.state is not None
        known = self._hooks.state.by_profile.get(profile)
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
    gateways: Any,
    labels: Any = None,
    rounds: int = 5,
    random_state: Any = None,
    *,
    false_alarm_rate: float = 0.001,
    window: int | str | None = None,
    aggregation: Aggregation = vote,
    scorers: Sequence[Any] = (),
    nodes: int | None = None,
    partition: str | None = None,
    participation: float = 1.0,
    infected: int = 0,
    contamination: float = 0.1,
    test: Any = None,
    test_fraction: float = 0.0,
    shared_test: bool = False,
    baseline: str | None = None,
    seeds: int = 1,
) -> Fleet:
    """Federate gateways, each with its own raw rows, through the apps that a deployment runs.

    Parameters
    ----------
    gateways
        A dict of each gateway's history, as `Detector.fit` takes it, or one table to deal out.
        Gateways with the same columns and like rows share a model. A history may be empty.
    labels
        A class for each row: of the table, or in a dict for any of the gateways. Only normal and
        unlabelled rows teach the detectors; all labelled rows train the fleet's classifier.
    rounds
        How many times the gateways send a summary.
    random_state
        Seeds all that is random.
    false_alarm_rate, window, scorers
        As for `Detector`.
    aggregation
        The server's rule for how much each of the gateways' groups of rows counts.
    nodes, partition
        Deal the rows to this many gateways, by default 10: "iid", "dirichlet:ALPHA" or "class".
    participation
        The share of the gateways that is drawn for each round.
    infected, contamination
        This many gateways learn copies of labelled attacks as normal, as this share of their rows.
    test
        Rows and their labels, `(X, y)`, to test every gateway on; or a dict of a pair for each.
    test_fraction, shared_test
        With no `test`, each gateway keeps this share of its rows back. If the test is shared, all
        are tested on the same sample of those rows.
    baseline
        "autoencoder" trains one by FedAvg, with the same gateways in each round.
    seeds
        How often to run it all, under seeds that count up from `random_state`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> fleet = simulate({name: rng.normal(size=(500, 3)) for name in "abc"}, random_state=0)
    >>> fleet.newcomer().verdict([[0, 0, 0], [9, 9, 9]]).tolist()
    ['normal', 'anomaly']
    """
    if isinstance(gateways, Mapping):
        batches = _histories(gateways, {} if labels is None else labels)
    else:
        batches, nodes = (
            {"": _batch(as_frame(gateways), labels)},
            USUAL_GATEWAYS if nodes is None else nodes,
        )
    _check_classes(list(batches.values()))
    if test is not None and test_fraction:
        raise ValueError("give either test or test_fraction, not both")
    plan = Plan(
        given=Gateways(batches),
        tests=_tests(test, [] if nodes or partition else list(batches)),
        window=str(window if window == "auto" else window_length(window) or "none"),
        seed=draw_seed(random_state),
        rounds=rounds,
        false_alarm_rate=false_alarm_rate,
        aggregation=aggregation,
        scorers=scorers,
        nodes=nodes,
        partition=partition,
        participation=participation,
        infected=infected,
        contamination=contamination,
        test_fraction=test_fraction,
        shared_test=shared_test,
        baseline=baseline,
        seeds=seeds,
    )
    sites, hooks = run_plan(plan)
    for notice in hooks.results.notices():
        warnings.warn(notice, stacklevel=2)
    return Fleet({site.name: site for site in sites}, plan, hooks)


def _histories(gateways: Mapping[Any, Any], labels: Any) -> dict[str, Batch]:
    if not gateways:
        raise ValueError("simulate needs a dict of at least one gateway's name and rows")
    if not isinstance(labels, Mapping):
        raise ValueError("with a dict of gateways, the labels must be a dict by gateway too")
    if strangers := labels.keys() - gateways.keys():
        raise ValueError(f"there are labels for {strangers.pop()!r}, which is not a gateway")
    batches = {}
    for name, X in gateways.items():
        try:
            if _is_blank(X):  # it takes the columns of the first gateway that has any
                X = next((rows for rows in gateways.values() if not _is_blank(rows)), X)
                X = as_frame(X, allow_empty=True)[:0]
            batches[str(name)] = _batch(X, labels.get(name))
        except ValueError as error:
            raise ValueError(f"gateway {name!r}: {error}") from error
    return batches


def _tests(test: Any, names: list[str]) -> Batch | dict[str, Batch] | None:
    if isinstance(test, Mapping):
        if strangers := set(map(str, test)) - set(names):
            raise ValueError(f"there are test rows for {strangers.pop()!r}, which is not a gateway")
        return {str(name): _test_batch(pair) for name, pair in test.items()}
    return None if test is None else _test_batch(test)


def _test_batch(pair: Any) -> Batch:
    if not (isinstance(pair, tuple) and len(pair) == 2):
        raise ValueError("test rows are a pair, (X, y), in which y may be None")
    return _batch(*pair)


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
