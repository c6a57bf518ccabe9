"""The demo's fleet: pumping stations, with faults and an attack planted in their readings."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from fedgrav.features.labels import NORMAL
from fedgrav.numerics.compiled import Array
from fedgrav.simulation.site import Holdings
from fedgrav.sources import Batch
from fedgrav.sources.batch import repeated_text

GATEWAYS = 6
HISTORY_ROWS, TEST_ROWS = 4000, 3600
START = pd.Timestamp("2026-03-02 06:00", tz="UTC").timestamp()
PERIOD = 10.0  # seconds
ATTACK = "flood"

Injector = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


def spike(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A point anomaly: a blow to the pump."""
    return rows.assign(vibration=rows["vibration"] * rng.uniform(3, 5))


def leak(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A contextual anomaly: a pressure that would be normal at another flow."""
    return rows.assign(pressure=rows["pressure"] - rng.uniform(0.6, 0.9))


def stuck(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A collective anomaly: each reading is normal, but the sensor repeats it."""
    return rows.assign(temperature=rows["temperature"].iloc[0])


def surge(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A collective anomaly: the flow swings about its usual level."""
    return rows.assign(flow=rows["flow"] + 5 * np.sin(np.arange(len(rows)) * rng.uniform(1, 2)))


def flood(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """An attack: requests swamp the controller."""
    return rows.assign(requests=(rows["requests"] * rng.uniform(4, 6, len(rows))).round())


FAULTS: dict[Injector, int] = {spike: 1, leak: 120, stuck: 150, surge: 100, flood: 90}  # rows


def backdoor(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """An intruder polls the controller, and runs the pump hard meanwhile."""
    return rows.assign(requests=rows["requests"] + 90, vibration=rows["vibration"] + 2)


def fleet(n_gateways: int, seed: int) -> list[Holdings]:
    """The first station has labelled floods. In a fleet of five or more, two others stand out.

    The last is a newcomer with no history, and the one before it has had an intruder all along.
    """
    return [_station(n, n_gateways, np.random.default_rng([seed, n])) for n in range(n_gateways)]


def _station(number: int, n_gateways: int, rng: np.random.Generator) -> Holdings:
    is_infected, is_new = (n_gateways >= 5 and number == n_gateways - k for k in (2, 1))
    n_rows = HISTORY_ROWS + TEST_ROWS
    time = np.arange(n_rows)
    load = 0.6 + 0.1 * np.sin(time / 130 + rng.uniform(0, 6))
    load += 0.08 * np.sin(time / 55 + rng.uniform(0, 6))
    rows, labels = _readings(load, rng), np.full(n_rows, NORMAL, object)

    faults = list(FAULTS)
    starts = HISTORY_ROWS + 60 + 600 * rng.permutation(len(faults)) + rng.integers(100)
    planted = [
        (inject, slice(at, at + FAULTS[inject])) for inject, at in zip(faults, starts, strict=True)
    ]
    if number == 0:
        planted += [(flood, slice(at, at + 12)) for at in range(3550, HISTORY_ROWS, 45)]
    if is_infected:
        visits = [*range(100, HISTORY_ROWS, 400), HISTORY_ROWS + 3200]
        planted += [(backdoor, slice(at, at + 80)) for at in visits]
    for inject, span in planted:
        rows.iloc[span], labels[span] = inject(rows.iloc[span], rng), inject.__name__
    if number:  # nobody has looked at its history
        labels[:HISTORY_ROWS] = None

    name = f"station-{number + 1:0{len(str(n_gateways))}}"
    pump = repeated_text("pump", n_rows)
    batch = Batch(rows, time + 1, START + PERIOD * time, pump, pd.Categorical(labels))
    history = batch.take(slice(0 if is_new else HISTORY_ROWS))
    return Holdings(name, history, batch.take(slice(HISTORY_ROWS, None)))


def _readings(load: Array, rng: np.random.Generator) -> pd.DataFrame:
    def noise(deviation: float) -> Array:
        smooth: Array = lfilter([0.87], [1, -0.5], rng.normal(0, deviation, len(load)))
        return smooth

    return pd.DataFrame(
        {
            "flow": 120 * load + noise(1.0),
            "pressure": 2 + 4 * load + noise(0.05),
            "vibration": 1 + 2 * load + noise(0.08),
            "temperature": 38 + 14 * load + noise(0.4),
            "requests": rng.poisson(40, len(load)).astype(float),
        }
    )
