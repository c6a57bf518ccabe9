"""Zeek's folders: which of its logs hold flows, and the server names in the others."""

import heapq
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import starmap
from pathlib import Path

import pandas as pd

from fedgrav.sources.batch import Floats
from fedgrav.sources.formats.cells import Cells
from fedgrav.sources.formats.delimited import DelimitedParser
from fedgrav.sources.formats.json_lines import is_json_lines, parse_lines
from fedgrav.sources.formats.layout import Layout, find_layout
from fedgrav.sources.formats.lines import BLOCK_BYTES, Block, decoded
from fedgrav.sources.server_names import Named, ServerNames, seconds_of
from fedgrav.sources.tail import Place, Tail

FLOWS, NAMES = "conn", ("dns", "ssl")
HANDSHAKE = 10.0  # seconds from a flow's start, within which its client says the server's name

_LOG = re.compile(r"([a-z\d_-]+?)([._]\d.*)?\.log(\.labeled|\.\d+)?(\.gz)?")
_ANSWERS = re.compile(r"answers(\.\d+)?")


def log_name(path: Path) -> str:
    """Such as "conn" for conn.log or conn.16:00:00-17:00:00.log.gz; or nothing."""
    return found[1] if (found := _LOG.fullmatch(path.name)) else ""


def live_log(path: Path) -> Path:
    """The conn.log that is being written in a folder, as zeekctl lays it out or else in itself."""
    if not path.is_dir():
        return path
    return (path / "current" if (path / "current").is_dir() else path) / f"{FLOWS}.log"


class NameLogs:
    """Reads the dns.log and the ssl.log beside a followed conn.log, as far as they have grown."""

    def __init__(self) -> None:
        self._names = ServerNames()
        self._tails: dict[str, Tail] = {}
        self._layouts: dict[str, Layout | None] = {}

    def fill(self, log: Path, flows: pd.DataFrame, times: Floats) -> pd.DataFrame:
        """The flows of this `log`, which may be an archived one, with their servers' names."""
        paths = {kind: log.with_name(log.name.replace(FLOWS, kind, 1)) for kind in NAMES}
        self._names.expect(heapq.merge(*starmap(self._read, paths.items())))
        return self._names.fill(flows, times)

    def close(self) -> None:
        for tail in self._tails.values():
            tail.close()

    def _read(self, kind: str, path: Path) -> Iterator[Named]:
        """Names are only a help, so a log that is missing or cannot be read gives none."""
        if kind in self._tails and self._tails[kind].path != path:
            self._tails.pop(kind).close()
        tail = self._tails.setdefault(kind, Tail(path, Place()))
        with suppress(OSError, ValueError):
            if not tail.find() or tail.successor():
                tail.begin(path)
            while data := b"".join(tail.peek(BLOCK_BYTES).rpartition(b"\n")[:2]):
                block = Block(decoded(data), tail.place.line)
                if not tail.place.offset:
                    is_json = is_json_lines(block.text)
                    self._layouts[kind] = None if is_json else find_layout(block.text)
                tail.advance(data)
                layout = self._layouts[kind]
                for cells in (
                    DelimitedParser(layout).read([block]) if layout else [parse_lines(block)]
                ):
                    yield from names_in(cells)


def names_in(cells: Cells) -> Iterator[Named]:
    """Those in rows of a dns.log or an ssl.log."""
    is_dns = "query" in cells.columns
    answers = list(filter(_ANSWERS.fullmatch, cells.columns)) if is_dns else ["id.resp_h"]
    keys = "ts", "id.orig_h", "query" if is_dns else "server_name", *answers
    for stamp, client, name, *given in zip(*(cells[key].to_pylist() for key in keys), strict=True):
        with suppress(ValueError):
            since = seconds_of(stamp) - HANDSHAKE * (not is_dns)
            for address in ",".join(map(str, filter(None, given))).split(",") if name else ():
                yield Named(since, str(client), address, str(name))
