"""Generated sites, and faults planted in their readings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

ROWS_A_DAY = 144
N_ROWS = 49 * ROWS_A_DAY
FIRST_FAULT, FAULT_EVERY = 22 * ROWS_A_DAY, 3 * ROWS_A_DAY
LENGTH = 72  # rows of a fault
MONDAY = "2026-01-05"


class Fault(NamedTuple):
    name: str
    first: int
    last: int
    column: str | None  # None if any reading may be blamed


def _noise(rng: np.random.Generator, memory: float = 0.0) -> np.ndarray:
    """Of deviation 1, with this correlation from one row to the next."""
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=N_ROWS))


def _lagged(values: np.ndarray, rows: float) -> np.ndarray:
    return pd.Series(values).ewm(span=rows).mean().to_numpy()


def school(rng: np.random.Generator) -> pd.DataFrame:
    """Every ten minutes: busy on working days, to a degree that differs from day to day."""
    times = pd.date_range(MONDAY, periods=N_ROWS, freq="10min")
    is_open = (times.day_of_week < 5) & (times.hour >= 7) & (times.hour < 17)
    busy = _lagged(is_open * (1 + 0.1 * _noise(rng, 0.98)), 3)
    sun = np.sin(2 * np.pi * (np.arange(N_ROWS) / ROWS_A_DAY - 0.35))
    readings = {
        "load": 12 + 30 * busy + _noise(rng, 0.5),
        "co2": 430 + 500 * _lagged(busy, 9) + 12 * _noise(rng, 0.7),
        "air": 200 + 900 * busy + 25 * _noise(rng),
        "room": 19 + 2 * _lagged(busy, 18) + 0.4 * sun + 0.2 * _noise(rng, 0.99),
    }
    return pd.DataFrame(readings, times)


def well(rng: np.random.Generator) -> pd.DataFrame:
    """Every ten minutes: all follows a random demand, and a filter is rinsed about daily."""
    demand, rinse = _noise(rng, 0.9), np.zeros(N_ROWS)
    for start in np.arange(0, N_ROWS, ROWS_A_DAY):
        rinse[start + rng.integers(ROWS_A_DAY) :][:3] = 1
    readings = {
        "flow": 60 + 8 * demand + 40 * rinse + _noise(rng),
        "pressure": 5 - 0.3 * demand - 2 * rinse + 0.04 * _noise(rng),
        "current": 22 + 2 * demand + 0.3 * _noise(rng),
        "bearing": 48 + 3 * _lagged(demand, 6) + 0.2 * _noise(rng),
    }
    return pd.DataFrame(readings, pd.date_range(MONDAY, periods=N_ROWS, freq="10min"))


def lathe(rng: np.random.Generator) -> pd.DataFrame:
    """Every two seconds, from a cold start: it warms up throughout, under a varying load."""
    load, warmth = _noise(rng, 0.8), 1 - np.exp(-np.arange(N_ROWS) / (N_ROWS / 2))
    readings = {
        "torque": 40 + 4 * load + 0.5 * _noise(rng),
        "power": 9 + load + 0.15 * _noise(rng),
        "vibration": 2 + 0.1 * load + 0.1 * _noise(rng),
        "oil": 25 + 20 * warmth + 0.5 * _noise(rng, 0.999) + 0.1 * _noise(rng),
    }
    return pd.DataFrame(readings, pd.date_range(MONDAY, periods=N_ROWS, freq="2s"))


def dairy(rng: np.random.Generator) -> pd.DataFrame:
    """Every ten minutes: idle for three days, then milking twice a day, as the weather warms."""
    times, days = (
        pd.date_range(MONDAY, periods=N_ROWS, freq="10min"),
        np.arange(N_ROWS) / ROWS_A_DAY,
    )
    is_milking = np.isin(times.hour, [5, 6, 16, 17]) & (days > 3)
    air = 4 + 0.2 * days + 3 * np.sin(2 * np.pi * (days - 0.35)) + 1.5 * _noise(rng, 0.995)
    readings = {
        "vacuum": np.where(is_milking, 42 + 0.5 * _noise(rng, 0.6), 0.5 + 0.05 * _noise(rng)),
        "tank": 3.5 + 6 * _lagged(1.0 * is_milking, 12) + 0.1 * _noise(rng, 0.8),
        "chiller": 1 + 0.08 * air + 5 * _lagged(1.0 * is_milking, 12) + 0.1 * _noise(rng),
        "air": air,
    }
    return pd.DataFrame(readings, times)


SITES = school, well, lathe, dairy

# From a column's healthy values, the rows of a fault and random numbers, to its faulty values.
Change = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
CHANGES: dict[str, Change] = {
    "spike": lambda x, rows, _: x[rows] + 8 * x.std() * (rows < rows[2]),
    "step": lambda x, rows, _: x[rows] + 4 * x.std(),
    "slight shift": lambda x, rows, _: x[rows] + 0.6 * x.std(),
    "ramp": lambda x, rows, _: x[rows] + np.linspace(0, 3, len(rows)) * x.std(),
    "stuck": lambda x, rows, _: np.full(len(rows), x[rows[0]]),
    "noisy": lambda x, rows, rng: x[rows] + rng.normal(0, 0.4 * x.std(), len(rows)),
    "replayed": lambda x, rows, _: x[rows - 5 * ROWS_A_DAY // 2],
}


def with_faults(site: Callable, seed: int) -> tuple[pd.DataFrame, list[Fault]]:
    """A site's readings with each of the CHANGES in one column, in a random order, and two more.

    One is a second fault, in the midst of a long step. The school also has a Saturday as busy as
    a Wednesday.
    """
    rng = np.random.default_rng(seed)
    healthy = site(rng)
    frame, faults, columns = healthy.copy(), [], rng.permutation(healthy.columns).tolist()

    def plant(change: str, column: str, first: int, length: int = LENGTH) -> Fault:
        rows = np.arange(first, first + length)
        frame.loc[frame.index[rows], column] = CHANGES[change](
            healthy[column].to_numpy(), rows, rng
        )
        return Fault(change, first, rows[-1], column)

    for n, change in enumerate(rng.permutation([*CHANGES, "second"]).tolist()):
        first = FIRST_FAULT + n * FAULT_EVERY + rng.integers(ROWS_A_DAY // 2)
        column, other = columns[n % 4], columns[(n + 2) % 4]
        if change == "second":
            faults.append(plant("step", other, first, 2 * LENGTH))
            faults.append(plant("noisy", column, first + LENGTH)._replace(name=change))
        else:
            faults.append(plant(change, column, first))
    if site is school:
        rows = np.arange(47 * ROWS_A_DAY, 48 * ROWS_A_DAY)
        frame.iloc[rows] = healthy.iloc[rows - 3 * ROWS_A_DAY].to_numpy()
        faults.append(Fault("wrong day", rows[0], rows[-1], None))
    return frame.round(3), faults
