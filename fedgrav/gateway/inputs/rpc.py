"""The gRPC service of gateway.proto."""

import json
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import quote

import grpc
from pydantic_core import to_json

from fedgrav.gateway import gateway_pb2 as pb
from fedgrav.gateway.control import SERVICE
from fedgrav.gateway.inputs.inbox import DeviceQuery, Inbox, Submitted
from fedgrav.gateway.steps import Step
from fedgrav.gateway.view import Json, View
from fedgrav.pipeline.cusum import verdict_cuts
from fedgrav.pipeline.incidents import ACCEPT, LABEL, MUTE, RETIRE, UNDO, Decision
from fedgrav.sources.formats.json_records import Record

MAX_CALLS = 32
LONGEST_NAME = 200  # of who decides

_BANDS = pb.Verdict.NORMAL, pb.Verdict.REVIEW, pb.Verdict.ANOMALY


class Calls:
    """One method for each call of the gRPC service."""

    def __init__(self, inbox: Inbox, view: View, status: Callable[[], Json], rate: float) -> None:
        self._inbox, self._view, self._status = inbox, view, status
        self._cuts = verdict_cuts(rate)

    def score(
        self, messages: Iterator[pb.Readings], context: grpc.ServicerContext
    ) -> Iterator[pb.Verdicts]:
        for message in messages:
            item = Submitted(list(map(_record, message.readings)), Future())
            self._inbox.put(item, len(item.records), message.ByteSize())
            outcomes = _unless_stopping(context, self._inbox.wait_for, item.answer)
            yield pb.Verdicts(verdicts=map(self._verdict, outcomes))

    def status(self, _: pb.StatusRequest, __: grpc.ServicerContext) -> pb.Document:
        return _document(self._status())

    def incidents(self, request: pb.IncidentsRequest, _: grpc.ServicerContext) -> pb.Document:
        return _document(self._view.incidents(request.limit or 100, request.only_open))

    def device(self, request: pb.DeviceRequest, context: grpc.ServicerContext) -> pb.Document:
        result = _unless_stopping(context, self._inbox.ask, DeviceQuery(request.name))
        if result.error:
            context.abort(grpc.StatusCode.INTERNAL, result.error)
        return pb.Document(json=to_json(result.device, inf_nan_mode="null").decode())

    def label(self, request: pb.LabelRequest, context: grpc.ServicerContext) -> pb.Document:
        return self._decide(LABEL, request, context, request.attack)

    def accept(self, request: pb.AcceptRequest, context: grpc.ServicerContext) -> pb.Document:
        return self._decide(ACCEPT, request, context)

    def mute(self, request: pb.DecisionRequest, context: grpc.ServicerContext) -> pb.Document:
        return self._decide(MUTE, request, context)

    def retire(self, request: pb.DecisionRequest, context: grpc.ServicerContext) -> pb.Document:
        return self._decide(RETIRE, request, context)

    def undo(self, request: pb.DecisionRequest, context: grpc.ServicerContext) -> pb.Document:
        return self._decide(UNDO, request, context)

    def _verdict(self, outcome: float | str) -> pb.Verdict:
        if isinstance(outcome, str):
            return pb.Verdict(band=pb.Verdict.REFUSED, cause=outcome)
        if math.isnan(outcome):
            return pb.Verdict(band=pb.Verdict.WARMING_UP)
        return pb.Verdict(band=_BANDS[bisect_left(self._cuts, outcome)], score=outcome)

    def _decide(
        self, action: str, request: Any, context: grpc.ServicerContext, attack: str = ""
    ) -> pb.Document:
        now = time.time()
        decision = Decision(action, request.incident, attack, request.by[:LONGEST_NAME], now)
        result = _unless_stopping(context, self._inbox.ask, Step(now, decision=decision))
        if result.error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, result.error)
        return _document(self._view.incident(result.incident.id))


def _unless_stopping(context: grpc.ServicerContext, wait: Callable[[Any], Any], item: Any) -> Any:
    try:
        return wait(item)
    except InterruptedError as error:
        context.abort(grpc.StatusCode.UNAVAILABLE, str(error))


def serve(socket: Path, calls: Calls) -> grpc.Server:
    """Start serving. The socket's folder is what keeps other users out."""
    handlers = {}
    for method in pb.DESCRIPTOR.services_by_name["Gateway"].methods:
        kind: Any = grpc.unary_unary_rpc_method_handler
        if method.client_streaming:
            kind = grpc.stream_stream_rpc_method_handler
        request, reply = (getattr(pb, t.name) for t in (method.input_type, method.output_type))
        call = getattr(calls, method.name.lower())
        handlers[method.name] = kind(call, request.FromString, reply.SerializeToString)
    server = grpc.server(
        ThreadPoolExecutor(MAX_CALLS),
        [grpc.method_handlers_generic_handler(SERVICE, handlers)],
        maximum_concurrent_rpcs=MAX_CALLS,
    )
    server.add_insecure_port(f"unix:{quote(str(socket))}")
    socket.chmod(0o600)
    server.start()
    return server


def _record(reading: pb.Reading) -> tuple[str, float, Record]:
    is_dated = reading.HasField("time") and math.isfinite(reading.time)
    record: Record = {**reading.numbers, **reading.text}
    return reading.device, reading.time if is_dated else math.nan, record


def _document(value: object) -> pb.Document:
    return pb.Document(json=json.dumps(value))
