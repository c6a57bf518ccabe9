"""What came of the demo, in plain sentences that are worked out from its results."""

from collections.abc import Sequence

import numpy as np

from fedgrav.features.labels import NORMAL
from fedgrav.simulation.results import Assessment, Figures, Results
from fedgrav.simulation.site import Holdings
from fedgrav.simulation.synthetic import ATTACK
from fedgrav.sources import Batch
from fedgrav.text import counted

CAUGHT = 0.5  # of a fault's rows must alarm


def conclusions(stations: Sequence[Holdings], results: Results) -> list[str]:
    """Of the sound stations, the infected one, the newcomer, the attack and the misses."""
    *sound, infected, newcomer = stations
    found = results.gateways
    named = [
        one.name for one in stations[1:] if ATTACK in (i.attack for i in found[one.name].incidents)
    ]
    missed = [
        f"the {fault} at {one.name}"
        for one in stations
        for fault, is_caught in _caught(one.test, found[one.name].federated).items()
        if not is_caught
    ]
    n_dropped = found[infected.name].rows_set_aside
    cure = (
        f"set aside {n_dropped:,} rows that no other station has" if n_dropped else "was not told"
    )
    return [
        f"The sound stations {_compared(sound, found)}",
        f"The infected {infected.name} {cure}. It {_compared([infected], found)}",
        f"The newcomer {newcomer.name} {_compared([newcomer], found)}",
        f"Only {stations[0].name} had labelled a {ATTACK}. It was named at"
        f" {', '.join(named) or 'no other station'}.",
        f"Missed, even with the fleet: {', '.join(missed) or 'nothing'}.",
    ]


def _compared(stations: Sequence[Holdings], found: dict[str, Assessment]) -> str:
    sides = [
        [(one.test, getattr(found[one.name], side)) for one in stations]
        for side in ("alone", "federated")
    ]
    alone, federated = ([c for pair in side for c in _caught(*pair).values()] for side in sides)
    before, after = (sum(figures.false_incidents or 0 for _, figures in side) for side in sides)
    return (
        f"caught {sum(alone)} of {len(alone)} faults alone and {sum(federated)} with the fleet,"
        f" with {counted(before, 'false incident')} and then {after}."
    )


def _caught(test: Batch, figures: Figures) -> dict[str, bool]:
    assert test.labels is not None and figures.scores is not None
    labels, is_alarm = np.array(test.labels), figures.scores > 0.5
    faults = sorted(set(labels) - {NORMAL})
    return {fault: bool(is_alarm[labels == fault].mean() >= CAUGHT) for fault in faults}
