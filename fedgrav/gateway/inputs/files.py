"""The thread that brings a followed file to the engine. Importing it loads Arrow."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from pathlib import Path

from fedgrav.gateway.config import Config
from fedgrav.gateway.health import Health
from fedgrav.gateway.inputs.inbox import Inbox, Rows
from fedgrav.gateway.inputs.sources import with_devices
from fedgrav.gateway.store.database import Database
from fedgrav.sources.follow import Bookmark, Follower, Progress
from fedgrav.sources.schema.overrides import Overrides
from fedgrav.sources.zeek import live_log
from fedgrav.storage import codec
from fedgrav.text import printable

POLL, RETRY = 0.02, 1.0  # seconds


class FollowedFile:
    """`bookmark` is encoded, and stands after the last rows that were handed to the engine."""

    def __init__(self, path: Path, overrides: Overrides) -> None:
        self.origin, self.bookmark = printable(str(path)), codec.encode(Bookmark())
        self._path, self._overrides = path, overrides

    def follow(self, inbox: Inbox, health: Health) -> None:
        """Until the gateway stops. After a failure it can be called again, and loses no row."""
        follower = Follower(self._path, self._overrides, codec.decode(self.bookmark, Bookmark))
        stored = None
        with closing(follower), suppress(InterruptedError):
            while not inbox.stopping.is_set():
                if not (progress := self._read(follower, inbox, health)):
                    continue
                batch, bookmark = progress.batch, codec.encode(follower.bookmark)
                batch = None if batch is None else with_devices(batch, self._path.name)
                notes = *progress[1:], bookmark, follower.left_out()
                rows = Rows(self.origin, batch, Future(), *notes)
                if stored:  # parts are large, so only one is read ahead
                    inbox.wait_for(stored)
                inbox.put(rows, len(batch or ()))
                stored, self.bookmark = rows.stored, bookmark

    def _read(self, follower: Follower, inbox: Inbox, health: Health) -> Progress | None:
        """The next lines, or None after a pause. A missing or unreadable file is reported."""
        try:
            progress = follower.read()
        except (OSError, ValueError) as error:
            health.report(self.origin, printable(getattr(error, "strerror", None) or str(error)))
            inbox.stopping.wait(RETRY)
            return None
        health.clear(self.origin)
        if not progress:
            inbox.stopping.wait(POLL)
        return progress


def followed(config: Config, database: Database) -> Iterator[FollowedFile]:
    """Each file, at its stored bookmark. Raises VersionError for that of a newer fedgrav."""
    bookmarks = dict(database.ask("SELECT * FROM bookmarks"))
    for path in dict.fromkeys(live_log(path.absolute()) for path in config.follow):
        file = FollowedFile(path, config.overrides)
        file.bookmark = bookmarks.get(file.origin, file.bookmark)
        try:
            codec.decode(file.bookmark, Bookmark)
        except codec.VersionError as error:
            raise codec.VersionError(database.path, error.found, error.own) from None
        yield file
