"""The thread that brings the fleet's models to the engine."""

import time
from dataclasses import replace
from pathlib import Path

from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.federation.messages.summary import Summary
from fedgrav.gateway.health import Health, log
from fedgrav.gateway.inputs.inbox import Inbox
from fedgrav.gateway.steps import Step
from fedgrav.gateway.store import spool
from fedgrav.storage import codec
from fedgrav.text import printable

RETRY = 1.0  # seconds


def serve_spool(folder: Path, inbox: Inbox, health: Health) -> None:
    """Until the gateway stops, answer each model that a relay leaves."""
    end = spool.Spool(folder)
    while not inbox.stopping.wait(spool.POLL):
        try:
            if model := end.waiting():
                end.answer(model, _exchange(model, inbox, health))
            health.clear("spool")
        except InterruptedError:
            return
        except OSError as error:
            health.report("spool", f"cannot be used ({error.strerror})")
            inbox.stopping.wait(RETRY)


def _exchange(encoded: bytes, inbox: Inbox, health: Health) -> bytes | None:
    """The step is durable before its summary is seen, so no row is ever summarised twice."""
    try:
        model = codec.decode(encoded, FleetModel, spool.MAX_BYTES)
        result = inbox.ask(Step(time.time(), model=model))
        if result.error:
            raise ValueError(result.error)
    except codec.VersionError as error:
        health.report("fleet", f"{error}; detecting alone")
        return codec.encode(Summary())  # its heading tells the server this gateway's version
    except ValueError as error:
        cause = printable(str(error)[:200])
        health.report("fleet", f"a model was refused ({cause}); the last good one stays")
        return None
    health.clear("fleet")
    log.info("took the fleet's model of round %d", model.round)
    assert result.summary and result.summary.health
    counts = replace(result.summary.health, problems=health.failing())
    return codec.encode(replace(result.summary, health=counts))
