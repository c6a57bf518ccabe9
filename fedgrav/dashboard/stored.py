"""A gateway's stored readings, in the shapes that charts are drawn from."""

import numpy as np
import pandas as pd

from fedgrav.gateway.store.bands import decode_bands
from fedgrav.gateway.view import View
from fedgrav.pages.clock import Clock
from fedgrav.pages.series import CONTEXT, Excerpt, Scored, excerpts
from fedgrav.pipeline import Incident
from fedgrav.pipeline.expectations import MOST_STRETCHES, Trace, on_grid
from fedgrav.pipeline.incidents import Band
from fedgrav.sources import Batch
from fedgrav.sources.batch import repeated_text

EXCERPT_ROWS, OVERVIEW_ROWS = 3000, 100_000


def bands(view: View, number: int) -> tuple[Band, ...]:
    return decode_bands(data) if (data := view.bands(number)) else ()


def excerpt(view: View, incident: Incident) -> Excerpt | None:
    """The rows around an incident, or None if they have made way for newer ones."""
    device, last = incident.device, incident.last_line
    most = min(last - incident.first_line + 1, EXCERPT_ROWS) + CONTEXT[1]
    if not (rows := view.readings(device, last, most)):
        return None
    table = pd.DataFrame(rows + view.readings_after(device, last, CONTEXT[0]))
    readings = pd.DataFrame(table["values"].tolist())
    names = repeated_text(device, len(table))
    batch = Batch(readings, table["line"].to_numpy(), table["time"].to_numpy(float), names)
    return excerpts([incident], [Scored(batch, table["score"].to_numpy(float))])[0]


def latest(view: View, device: str, clock: Clock) -> tuple[dict[str, float | str], list[Trace]]:
    """A device's last value of each reading, and traces of its last rows, which have no bounds."""
    if not (rows := view.readings(device)):
        return {}, []
    last = {
        name: value for row in rows for name, value in row["values"].items() if value is not None
    }
    numbers = pd.DataFrame([row["values"] for row in rows]).select_dtypes("number")
    values = np.full((*numbers.shape, 5), np.nan)
    values[..., :2] = numbers.to_numpy(float)[..., None]
    times = np.array([clock.local(row["time"]) for row in rows])
    start, step, cells = on_grid(times, values, MOST_STRETCHES)
    return last, [Trace(str(name), "", start, step, cells[:, k]) for k, name in enumerate(numbers)]


def scores(view: View) -> pd.DataFrame:
    """The device, time and score of the latest readings."""
    return pd.DataFrame(view.scores(OVERVIEW_ROWS), columns=["device", "at", "score"])
