"""What one commit makes durable, and who waits for it."""

from collections import defaultdict
from collections.abc import Container
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from fedgrav.gateway.inputs.inbox import Acknowledger, Request
from fedgrav.gateway.inputs.intake import UNREAD
from fedgrav.gateway.state import FAILED, Result
from fedgrav.sources.readings import Reading


@dataclass
class Group:
    """Readings are paired with their lines. `answers` are given after the commit.

    Each of the `askers` has the line of each of its records, or the cause of its refusal.
    """

    readings: list[tuple[int, Reading]] = field(default_factory=list)
    flows: list[tuple[int, Reading]] = field(default_factory=list)
    packets: dict[Acknowledger, list[int]] = field(default_factory=lambda: defaultdict(list))
    askers: list[tuple[Future[Any], list[int | str]]] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    answers: list[tuple[Future[Any], Any]] = field(default_factory=list)

    def weed(self, result: Result, devices: Container[str]) -> None:
        """Leave out the readings that were not taken in, and see that `result` counts them all."""
        scores, n_given = result.scores, len(self.readings) + len(self.flows)
        self.readings = [
            (line, reading)
            for line, reading in self.readings
            if line in scores and reading.device in devices and reading.numbers is not UNREAD
        ]
        self.flows = [(line, reading) for line, reading in self.flows if line in scores]
        n_left_out = n_given - len(self.readings) - len(self.flows)
        if (n_unread := n_left_out - result.refused.total()) > 0:
            result.refused["a new device that came just before there was room"] = n_unread

    def answer_askers(self, result: Result) -> None:
        taken = dict(self.readings) if self.askers else {}
        cause = next(iter(result.refused), FAILED)
        for answer, lines in self.askers:
            outcomes = [
                line if isinstance(line, str) else result.scores[line] if line in taken else cause
                for line in lines
            ]
            self.answers.append((answer, outcomes))

    def release(self) -> None:
        """Tell all who wait that it is durable."""
        for connection, packet_ids in self.packets.items():
            connection.acknowledge(packet_ids)
        for future, value in self.answers:
            future.set_result(value)
