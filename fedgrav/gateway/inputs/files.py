"""The thread that brings a followed file to the engine. Importing it loads Arrow."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress

from fedgrav.gateway.config import Config
from fedgrav.gateway.health import Health
from fedgrav.gateway.inputs.inbox import Inbox, Rows
from fedgrav.gateway.inputs.sources import with_devices
from fedgrav.gateway.store.database import Database
from fedgrav.sources.follow import Bookmark, Follower
from fedgrav.sources.zeek import live_log
from fedgrav.storage import codec
from fedgrav.text import printable

POLL, RETRY = 0.02, 1.0  # seconds


def followers(config: Config, database: Database) -> Iterator[Follower]:
    """One for each file, at its bookmark. Raises VersionError for that of a newer fedgrav."""
    bookmarks = dict(database.ask("SELECT * FROM bookmarks"))
    for path in dict.fromkeys(live_log(path.absolute()) for path in config.follow):
        stored = bookmarks.get(printable(str(path)))
        try:
            bookmark = codec.decode(stored, Bookmark) if stored else None
        except codec.VersionError as error:
            raise codec.VersionError(database.path, error.found, error.own) from None
        yield Follower(path, config.overrides, bookmark)


def follow(follower: Follower, inbox: Inbox, health: Health) -> None:
    """Until the gateway stops. A missing or unreadable file is reported, and waited for."""
    origin, name, stored = printable(str(follower.path)), follower.path.name, None
    with suppress(InterruptedError):
        while not inbox.stopping.is_set():
            try:
                progress = follower.read()
            except (OSError, ValueError) as error:
                health.report(origin, printable(getattr(error, "strerror", None) or str(error)))
                inbox.stopping.wait(RETRY)
                continue
            health.clear(origin)
            if not progress:
                inbox.stopping.wait(POLL)
                continue
            batch = None if progress.batch is None else with_devices(progress.batch, name)
            bookmark = codec.encode(follower.bookmark)
            rows = Rows(origin, batch, Future(), *progress[1:], bookmark, follower.left_out())
            if stored:  # parts are large, so only one is read ahead
                inbox.wait_for(stored)
            inbox.put(rows, len(batch or ()))
            stored = rows.stored
    follower.close()  # not after a failure, since the thread is then started again
