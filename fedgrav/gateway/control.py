"""A client of a gateway's gRPC service. Looking falls back on the folder while it is stopped."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import grpc

from fedgrav.gateway import gateway_pb2 as pb
from fedgrav.gateway.store.folder import Folder
from fedgrav.gateway.view import Json, View

SERVICE = "fedgrav.v1.Gateway"
TIMEOUT = 30.0  # seconds
MOST_READINGS, MOST_BYTES = 4_000, 1 << 20  # in one message

# No connection is shared, since a descriptor's path may stand for another gateway the next time.
_OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]


class NoAnswer(ValueError):
    """The gateway runs, but is busy or hung. It may yet carry out what it was asked."""


class Control:
    """Raises ValueError, with one line for the user, when a call fails.

    Decisions are noted as made `by` that name, and calls wait `timeout` seconds.
    """

    def __init__(self, state: Path, by: str = "", timeout: float = TIMEOUT) -> None:
        self._state, self._view, self._by, self._timeout = state, View(state), by, timeout

    def status(self) -> Json:
        stored = self._view.status()  # it has every key, even if an older gateway still runs
        return stored | self._call("Status", pb.StatusRequest()) if stored["running"] else stored

    def incidents(self, limit: int = 100, only_open: bool = False) -> list[Json]:
        if not self._view.is_running():
            return self._view.incidents(limit, only_open)
        return self._call("Incidents", pb.IncidentsRequest(limit=limit, only_open=only_open))

    def device(self, name: str) -> Json:
        return self._call("Device", pb.DeviceRequest(name=name))

    def label(self, incident: int, attack: str) -> Json:
        return self._call("Label", pb.LabelRequest(incident=incident, attack=attack, by=self._by))

    def accept(self, incident: int) -> Json:
        return self._call("Accept", pb.AcceptRequest(incident=incident, by=self._by))

    def mute(self, incident: int) -> Json:
        return self._call("Mute", pb.DecisionRequest(incident=incident, by=self._by))

    def retire(self, incident: int) -> Json:
        return self._call("Retire", pb.DecisionRequest(incident=incident, by=self._by))

    def undo(self, incident: int) -> Json:
        return self._call("Undo", pb.DecisionRequest(incident=incident, by=self._by))

    def score(self, readings: Iterable[pb.Reading]) -> Iterator[pb.Verdict]:
        """They go thousands at a time, so give those that are ready, and call again for more."""
        with self._channel() as channel:
            call = channel.stream_stream(
                f"/{SERVICE}/Score", pb.Readings.SerializeToString, pb.Verdicts.FromString
            )
            for answer in call(_messages(readings)):
                yield from answer.verdicts

    def _call(self, name: str, request: Any) -> Any:
        with self._channel() as channel:
            call: Any = channel.unary_unary(f"/{SERVICE}/{name}", None, pb.Document.FromString)
            return json.loads(call(request.SerializeToString(), self._timeout).json)

    @contextmanager
    def _channel(self) -> Iterator[grpc.Channel]:
        if not self._view.is_running():
            raise ValueError(f"no gateway is running on {self._state}; start it first")
        try:
            with (
                Folder(self._state).socket_path() as path,
                grpc.insecure_channel(f"unix:{quote(str(path))}", _OPTIONS) as channel,
            ):
                yield channel
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise NoAnswer(f"the gateway has not answered in {self._timeout:g} s") from None
            raise ValueError(error.details()) from None


def _messages(readings: Iterable[pb.Reading]) -> Iterator[pb.Readings]:
    part, n_bytes = [], 0
    for reading in readings:
        part.append(reading)
        n_bytes += reading.ByteSize()
        if len(part) == MOST_READINGS or n_bytes > MOST_BYTES:
            yield pb.Readings(readings=part)
            part, n_bytes = [], 0
    if part:
        yield pb.Readings(readings=part)
