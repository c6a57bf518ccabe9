"""A host's flows as readings that mean the same at every site, with no address, name or port."""

from dataclasses import dataclass, field

import numpy as np

from fedgrav.hosts import records
from fedgrav.hosts.baseline import Baseline
from fedgrav.hosts.contacts import Contact, Flow
from fedgrav.hosts.episodes import Episode
from fedgrav.hosts.traffic import INBOUND, INSIDE
from fedgrav.numerics.compiled import Array
from fedgrav.storage.codec import stored_as

READINGS = tuple(
    f"host.{name}"
    for name in (
        *("bytes_sent", "bytes_received", "unanswered", "inside", "inbound", "tcp"),
        *("flows_a_minute", "flows_an_hour", "new_peers"),
    )
)
KEPT = 96


def reading_of(
    flow: Flow, service: Baseline, contact: Contact, episode: Episode | None = None
) -> tuple[float, ...]:
    """The values of READINGS. A flow's bytes are in its own reading alone."""
    return (
        flow.sent,
        flow.received,
        flow.failed,
        service.direction == INSIDE,
        service.direction == INBOUND,
        flow.protocol == "tcp",
        contact.burst,
        contact.hourly,
        episode.n_peers if episode else service.peers + service.probes,
    )


@stored_as(records.ReadingsRecord)
@dataclass(slots=True)
class Readings:
    """A ring of a host's latest calm readings: one for each service and hour.

    The first `n_shared` of all `count` have gone to the detector of its `kind`.
    """

    values: Array = field(default_factory=lambda: np.zeros((KEPT, len(READINGS)), np.float32))
    count: int = 0
    n_shared: int = 0
    kind: int | None = None

    def add(self, reading: tuple[float, ...]) -> None:
        self.values[self.count % KEPT] = reading
        self.count += 1

    def since(self, start: int) -> Array:
        """Those from the `start`th on that it still has, of shape (n, len(READINGS))."""
        return self.values[np.arange(max(start, self.count - KEPT), self.count) % KEPT]
