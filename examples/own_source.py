"""Feed a pipeline from a source of your own: here, a query on an SQLite database."""

import sqlite3
from collections.abc import Iterator

import numpy as np
import pandas as pd

from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.wording import describe
from fedgrav.sources import Batch, Source


class Historian:
    """A Source is anything that gives batches, with each device's rows in the order of time."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def __iter__(self) -> Iterator[Batch]:
        query = "SELECT rowid, epoch, tank, level, temp FROM samples ORDER BY epoch"
        for rows in pd.read_sql(query, self.database, chunksize=1000):
            yield Batch(
                readings=rows[["level", "temp"]].astype(float),
                lines=rows["rowid"].to_numpy(),
                times=rows["epoch"].to_numpy(float),
                devices=pd.Categorical(rows["tank"]),
            )


def watch(source: Source) -> None:
    pipeline = Pipeline()
    for batch in source:
        for change, incident in pipeline.feed(batch).events:
            print(change, incident.device, *describe(incident))


# Two days of two tanks, by the minute. The south one is too warm for an hour.
rng, minutes = np.random.default_rng(0), np.arange(2 * 1440)
database = sqlite3.connect(":memory:")
for tank in "north", "south":
    fault = 9 * (tank == "south") * (minutes // 60 == 40)
    level, temp = rng.normal(2, 0.05, len(minutes)), rng.normal(12, 0.2, len(minutes)) + fault
    rows = {"epoch": 1_772_409_600 + 60 * minutes, "tank": tank, "level": level, "temp": temp}
    pd.DataFrame(rows).to_sql("samples", database, if_exists="append", index=False)

watch(Historian(database))
