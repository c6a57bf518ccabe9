"""The thread that brings an interface's flows to the engine. Importing it loads Arrow."""

import socket
import time
from contextlib import closing, suppress

from fedgrav.gateway.health import Health
from fedgrav.gateway.inputs.inbox import Inbox
from fedgrav.gateway.inputs.sources import submit
from fedgrav.sources.formats.capture import metered
from fedgrav.sources.formats.json_lines import parse_lines
from fedgrav.sources.formats.lines import Block
from fedgrav.sources.schema.convert import Converter
from fedgrav.sources.schema.overrides import Overrides
from fedgrav.sources.schema.recognise import recognise
from fedgrav.text import printable

RETRY = 5.0  # seconds; a capture that has lasted so long has also begun well


def capture(name: str, inbox: Inbox, health: Health) -> None:
    """Until the gateway stops. An interface that cannot be read is reported, and waited for."""
    part = f"interface {printable(name)}"
    with suppress(InterruptedError):
        while not inbox.stopping.is_set():
            try:
                _capture_once(name, part, inbox, health)
            except ValueError as error:
                advice = "; it must be up, and fedgrav needs CAP_NET_RAW" * (
                    "activate" in str(error)
                )
                health.report(part, printable(str(error)) + advice)
                inbox.stopping.wait(RETRY)


def _capture_once(name: str, part: str, inbox: Inbox, health: Health) -> None:
    """Until the gateway stops, or the interface is made anew."""
    index, began, converter = _index(name), time.monotonic(), None
    with closing(metered(name)) as coming:
        for lines in coming:
            if inbox.stopping.is_set() or _index(name) != index:
                return
            if lines or time.monotonic() > began + RETRY:
                health.clear(part)
            if lines:
                cells = parse_lines(Block(lines.decode()))
                converter = converter or Converter(recognise(cells, None, Overrides()), Overrides())
                submit(converter.convert(cells), part, inbox)
    raise ValueError("the capture has ended")


def _index(name: str) -> int:
    indices = {one: index for index, one in socket.if_nameindex()}
    if name not in indices:
        raise ValueError(f"there is no such interface, only {', '.join(indices)}")
    return indices[name]
