"""The gRPC service of gateway.proto."""

import json
import math
import queue
import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import grpc

from fedgrav.gateway import gateway_pb2 as pb
from fedgrav.gateway.brain import Step
from fedgrav.gateway.control import SERVICE
from fedgrav.gateway.inbox import CAPACITY, Inbox, Submitted
from fedgrav.gateway.view import Json, View
from fedgrav.pipeline.rule import verdict_cuts
from fedgrav.sources.payloads import MAX_PAYLOAD

MAX_CALLS = 32

_BANDS = pb.Verdict.NORMAL, pb.Verdict.REVIEW, pb.Verdict.ANOMALY


class Calls:
    """One method for each call."""

    def __init__(self, inbox: Inbox, view: View, status: Callable[[], Json], rate: float) -> None:
        self._inbox, self._view, self._status = inbox, view, status
        self._cuts = verdict_cuts(rate)

    def score(
        self, readings: Iterator[pb.Reading], context: grpc.ServicerContext
    ) -> Iterator[pb.Verdict]:
        """Reads ahead of its answers, so that many readings share a commit."""
        answers: queue.Queue[Future[float | str] | None] = queue.Queue(CAPACITY)
        threading.Thread(
            target=self._submit, args=(readings, answers, context), daemon=True
        ).start()
        while answer := answers.get():
            yield self._verdict(self._durable(lambda: self._inbox.wait_for(answer), context))

    def status(self, _: pb.StatusRequest, __: grpc.ServicerContext) -> pb.Document:
        return _document(self._status())

    def incidents(self, request: pb.IncidentsRequest, _: grpc.ServicerContext) -> pb.Document:
        return _document(self._view.incidents(request.limit or 100, request.only_open))

    def label(self, request: pb.LabelRequest, context: grpc.ServicerContext) -> pb.Document:
        return self._steer(Step(time.time(), label=(request.incident, request.attack)), context)

    def accept(self, request: pb.AcceptRequest, context: grpc.ServicerContext) -> pb.Document:
        return self._steer(Step(time.time(), accept=request.incident), context)

    def _submit(
        self, readings: Iterator[pb.Reading], answers: queue.Queue, context: grpc.ServicerContext
    ) -> None:
        def hand_over(answer: Future[float | str] | None) -> None:
            while True:
                try:
                    return answers.put(answer, timeout=1)
                except queue.Full:
                    if not context.is_active():
                        return None

        with suppress(grpc.RpcError):
            for reading in readings:
                is_dated = reading.HasField("time") and math.isfinite(reading.time)
                record: dict[str, Any] = dict(reading.numbers) | dict(reading.text)
                moment = reading.time if is_dated else math.nan
                answer: Future[float | str] = Future()
                self._inbox.put(
                    Submitted(reading.device, moment, record, answer), 1, reading.ByteSize()
                )
                hand_over(answer)
        hand_over(None)

    def _verdict(self, outcome: float | str) -> pb.Verdict:
        if isinstance(outcome, str):
            return pb.Verdict(band=pb.Verdict.REFUSED, cause=outcome)
        if math.isnan(outcome):
            return pb.Verdict(band=pb.Verdict.WARMING_UP)
        return pb.Verdict(band=_BANDS[bisect_left(self._cuts, outcome)], score=outcome)

    def _steer(self, step: Step, context: grpc.ServicerContext) -> pb.Document:
        result = self._durable(lambda: self._inbox.ask(step), context)
        if result.error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, result.error)
        return _document(self._view.incident(result.incident.id))

    def _durable(self, wait: Callable[[], Any], context: grpc.ServicerContext) -> Any:
        try:
            return wait()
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
        options=[("grpc.max_receive_message_length", MAX_PAYLOAD)],
        maximum_concurrent_rpcs=MAX_CALLS,
    )
    server.add_insecure_port(f"unix:{quote(str(socket))}")
    socket.chmod(0o600)
    server.start()
    return server


def _document(value: object) -> pb.Document:
    return pb.Document(json=json.dumps(value))
