"""Which of the labelled faults in a gateway's test rows alarmed, and which opened an incident."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedgrav.features.labels import NORMAL
from fedgrav.pipeline import Incident
from fedgrav.simulation.results import Assessment, Figures, Results
from fedgrav.simulation.site import Holdings
from fedgrav.sources import Batch
from fedgrav.text import counted, listed

CAUGHT = 0.5  # of a fault's rows must alarm
MOST_MISSES = 5  # kinds of fault that a sentence names


def missed(holdings: Sequence[Holdings], results: Results) -> str:
    """Each label of which too few rows alarmed, and where. With no rows, only recall is known."""
    where: dict[str, list[str]] = defaultdict(list)
    for name, own in () if holdings else results.gateways.items():
        recall = own.federated.recall
        where["what was labelled"] += [name] * (recall is not None and recall < CAUGHT)
    for one in (one for one in holdings if one.name in results.gateways):
        for fault, is_caught in caught(one.test, results.gateways[one.name].federated).items():
            where[fault] += [one.name] * (not is_caught)
    return _where(where)


def without_incident(holdings: Sequence[Holdings], results: Results) -> list[str]:
    """A sentence on a stream's faults that alarmed and yet reached no operator, if any did."""
    where: dict[str, list[str]] = defaultdict(list)
    for one in holdings:
        found = results.gateways.get(one.name)
        if found and found.federated.incidents is not None:
            for fault, is_caught in caught(one.test, found.federated).items():
                if is_caught and not incidents_of(one.test, fault, found):
                    where[fault].append(one.name)
    return [f"Alarmed, but opened no incident: {words}."] if (words := _where(where)) else []


def incidents_of(test: Batch, fault: str, found: Assessment) -> list[Incident]:
    """The incidents that hold some of the fault's rows."""
    lines = test.lines[test.labels == fault]
    return [
        one
        for one in found.incidents
        if ((one.first_line <= lines) & (lines <= one.last_line)).any()
    ]


def _where(gateways: dict[str, list[str]]) -> str:
    """Each fault with its gateways, the commonest first."""
    worst = sorted(filter(gateways.get, gateways), key=lambda fault: -len(gateways[fault]))
    places = [f"{fault} at {listed(gateways[fault], 3)}" for fault in worst[:MOST_MISSES]]
    more = [f"and {counted(len(worst) - MOST_MISSES, 'more kind')}"] * (len(worst) > MOST_MISSES)
    return "; ".join(places + more)


def caught(test: Batch, figures: Figures) -> dict[str, bool]:
    """For each fault, whether enough of its rows alarmed."""
    return {fault: share >= CAUGHT for fault, share in alarm_shares(test, figures).items()}


def alarm_shares(test: Batch, figures: Figures) -> dict[str, float]:
    """The share of each fault's rows that alarmed."""
    if test.labels is None:
        return {}
    is_alarm = np.zeros(len(test), bool) if figures.scores is None else figures.scores > 0.5
    shares = pd.Series(is_alarm).groupby(np.array(test.labels)).mean()
    return {str(fault): float(share) for fault, share in shares.items() if fault != NORMAL}
