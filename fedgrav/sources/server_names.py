"""The names by which hosts have asked for servers, from logs that lie beside the flows."""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedgrav.sources.batch import Floats
from fedgrav.sources.limits import MAX_NAME

_CAPACITY = 1 << 16


class Named(NamedTuple):
    """A `client` knows the server at `address` by this `name`, from a time or a line on."""

    since: float
    client: str
    address: str
    name: str


class ServerNames:
    """Remembers the latest name for each client and address, in bounded memory."""

    def __init__(self, coming: Iterable[Named] = ()) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._coming = iter(coming)
        self._next = next(self._coming, None)

    def expect(self, coming: Iterable[Named]) -> None:
        """Learn all that was still to come, and go on with these."""
        self._learn_until(math.inf)
        self._coming = iter(coming)
        self._next = next(self._coming, None)

    def fill(self, flows: pd.DataFrame, places: Floats) -> pd.DataFrame:
        """`Batch.flows` with the names known by each one's place, which is a time or a line."""
        if not (self._names or self._next):
            return flows
        names = []
        columns = (np.asarray(flows[name]).tolist() for name in ("source", "destination", "name"))
        for place, client, address, own in zip(places.tolist(), *columns, strict=True):
            if self._next and self._next.since <= place:
                self._learn_until(place)
            names.append(own or self._names.get((client, address), ""))
        return flows.assign(name=pd.Categorical(names))

    def _learn_until(self, place: float) -> None:
        while self._next and self._next.since <= place:
            (_, client, address, name), self._next = self._next, next(self._coming, None)
            if len(self._names) >= _CAPACITY:
                self._names = dict(list(self._names.items())[_CAPACITY // 2 :])
            self._names.pop((client, address), None)
            self._names[client, address] = server_name(name)


def server_name(text: str) -> str:
    """In one spelling; or nothing, if the client only gave an address."""
    name = text.strip().lower().rstrip(".")[:MAX_NAME]
    return "" if ":" in name or name.rpartition(".")[2].isdigit() else name


def seconds_of(stamp: object) -> float:
    """Epoch seconds, from those or from ISO 8601. Raises ValueError."""
    text = str(stamp)
    seconds = datetime.fromisoformat(text).timestamp() if "T" in text else float(text)
    if not math.isfinite(seconds):
        raise ValueError(f"{text} is no time")
    return seconds
