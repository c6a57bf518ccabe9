"""Remembers the latest MQTT messages that were taken, so that a redelivery counts only once."""

import zlib
from array import array

import numpy as np

from fedgrav.gateway.store.database import Database

KEPT = 20_000  # more than can be taken and not yet acknowledged; fewer than there are packet ids


class Receipts:
    """A receipt is an int64: the packet id above a CRC-32 of the topic and the payload."""

    def __init__(self, database: Database) -> None:
        self._database, self._receipts = database, array("q")
        for (receipts,) in database.ask("SELECT receipts FROM receipts"):
            self._receipts.frombytes(receipts)
        self._n_ever, self._n_stored = database.last("receipts"), len(self._receipts)

    def is_new(self, topic: str, payload: bytes, packet_id: int, is_repeat: bool) -> bool:
        """Equal payloads are not enough: the broker must flag the same packet as a repeat."""
        receipt = packet_id << 32 | zlib.crc32(payload, zlib.crc32(topic.encode()))
        if is_repeat and receipt in np.frombuffer(self._receipts, np.int64):
            return False
        self._receipts.append(receipt)
        return True

    def flush(self) -> None:
        """Hand the new receipts to the next commit."""
        if new := self._receipts[self._n_stored :]:
            self._n_ever += len(new)
            self._database.put("receipts", [(self._n_ever, new.tobytes())])
            self._database.drop("receipts", "n <= ?", [self._n_ever - KEPT])
            del self._receipts[:-KEPT]
            self._n_stored = len(self._receipts)

    def clear(self) -> None:
        self._receipts, self._n_stored = array("q"), 0
        self._database.drop("receipts", "true", [])
