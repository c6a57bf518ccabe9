"""The thread that brings a followed file to the engine."""

import threading
from dataclasses import replace
from pathlib import Path

from fedgrav.gateway.config import Config
from fedgrav.gateway.health import Health
from fedgrav.gateway.inputs.inbox import Inbox, Lines
from fedgrav.sources import Overrides
from fedgrav.sources.follow import Bookmark, Follower, Progress
from fedgrav.sources.readings import readings_of
from fedgrav.sources.schema.keys import MAX_NAME
from fedgrav.storage import codec
from fedgrav.text import printable

POLL, RETRY = 0.02, 1.0  # seconds


def follow(path: Path, stored: bytes | None, config: Config, inbox: Inbox, health: Health) -> None:
    """Until the gateway stops. A missing or unreadable file is reported, and waited for."""
    bookmark = codec.decode(stored, Bookmark) if stored else None
    follower = Follower(path, Overrides(config.time, config.device), bookmark)
    while not inbox.stopping.is_set():
        try:
            progress = follower.read()
        except (OSError, ValueError) as error:
            health.report(str(path), printable(getattr(error, "strerror", None) or str(error)))
            inbox.stopping.wait(RETRY)
            continue
        health.clear(str(path))
        if not progress:
            inbox.stopping.wait(POLL)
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
    bookmark = codec.encode(follower.bookmark)
    return Lines(
        str(follower.path), bookmark, readings, are_flows, *progress[1:], threading.Event()
    )
