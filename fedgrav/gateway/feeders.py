"""The threads that bring followed files and the fleet's models to the engine."""

import threading
import time
from dataclasses import replace
from pathlib import Path

from fedgrav.gateway import spool
from fedgrav.gateway.brain import Step
from fedgrav.gateway.config import Config
from fedgrav.gateway.health import Health, log
from fedgrav.gateway.inbox import Inbox, Lines
from fedgrav.messages import wire
from fedgrav.messages.fleet_model import FleetModel
from fedgrav.sources.follow import Bookmark, Follower, Progress
from fedgrav.sources.keys import MAX_NAME
from fedgrav.sources.problems import printable
from fedgrav.sources.readings import readings_of

FILE_POLL, FILE_RETRY = 0.02, 1.0  # seconds


def follow(path: Path, stored: bytes | None, config: Config, inbox: Inbox, health: Health) -> None:
    """Until the gateway stops. A missing or unreadable file is reported, and waited for."""
    follower = Follower(path, config.overrides, wire.decode(stored, Bookmark) if stored else None)
    while not inbox.stopping.is_set():
        try:
            progress = follower.read()
        except (OSError, ValueError) as error:
            health.report(str(path), printable(getattr(error, "strerror", None) or str(error)))
            inbox.stopping.wait(FILE_RETRY)
            continue
        health.clear(str(path))
        if not progress:
            inbox.stopping.wait(FILE_POLL)
            continue
        inbox.put(lines := _lines(follower, progress, config.ignore))
        # Parts are large, so the next is not read until this one is in hand.
        while not (lines.is_taken.wait(0.2) or inbox.stopping.is_set()):
            pass
    follower.close()


def _lines(follower: Follower, progress: Progress, ignore: list[str]) -> Lines:
    batch, roles, readings = progress.batch, follower.bookmark.roles, []
    if batch:
        kept = replace(batch, readings=batch.readings.drop(columns=ignore, errors="ignore"))
        readings = [
            reading._replace(device=reading.device[:MAX_NAME])
            for reading in readings_of(kept, follower.path.name)
        ]
    are_flows = bool(roles and roles.is_flow_log)
    bookmark = wire.encode(follower.bookmark)
    return Lines(
        str(follower.path), bookmark, readings, are_flows, *progress[1:], threading.Event()
    )


def serve_spool(folder: Path, inbox: Inbox, health: Health) -> None:
    """Until the gateway stops, answer each model that a courier leaves."""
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
            inbox.stopping.wait(FILE_RETRY)


def _exchange(encoded: bytes, inbox: Inbox, health: Health) -> bytes | None:
    """The step is durable before its summary is seen, so no row is ever summarised twice."""
    try:
        model = wire.decode(encoded, FleetModel, spool.MAX_BYTES)
        result = inbox.wait_for(inbox.ask(Step(time.time(), model=model)))
        if result.error:
            raise ValueError(result.error)
    except ValueError as error:
        cause = printable(str(error)[:200])
        health.report("fleet", f"a model was refused ({cause}); the last good one stays")
        return None
    health.clear("fleet")
    log.info("took the fleet's model of round %d", model.round)
    return wire.encode(result.summary)
