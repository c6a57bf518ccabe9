"""Sends a browser only the cards and lanes that it lacks, since a link to a site may be thin."""

import secrets
from dataclasses import replace

from fedgrav.pages.page import Card, Lane, Page, Revision

MOST_REMOVED = 10_000  # rows that are remembered as gone; past them, every browser starts afresh


class Changes:
    """Numbers the pages that it is given, and knows in which each row last changed or went."""

    def __init__(self) -> None:
        self._begin()

    def since(self, revision: str, page: Page) -> Page:
        """The page, less the rows that are as they were in that revision."""
        if len(self._removed) > MOST_REMOVED:
            self._begin()
        self._number += 1
        rows: dict[tuple[type, str], Card | Lane] = {(Card, one.key): one for one in page.cards}
        rows |= {(Lane, one.name): one for one in page.heat_map.lanes}
        for key in self._rows.keys() - rows.keys():
            self._removed[key] = self._number, self._rows.pop(key)[1]
        for key, row in rows.items():
            if key not in self._rows or self._rows[key][1] != row:
                self._rows[key] = self._number, row
                self._removed.pop(key, None)

        series, _, number = revision.partition("-")
        name = f"{self._series}-{self._number}"
        if series != self._series or not (number.isdecimal() and len(number) < 20):
            return replace(page, revision=Revision(name))
        changed, removed = (
            [row for at, row in known.values() if at > int(number)]
            for known in (self._rows, self._removed)
        )
        return replace(
            page,
            cards=[row for row in changed if isinstance(row, Card)],
            heat_map=page.heat_map._replace(lanes=[r for r in changed if isinstance(r, Lane)]),
            revision=Revision(name, False, removed),
        )

    def _begin(self) -> None:
        self._series, self._number = secrets.token_hex(4), 0
        self._rows: dict[tuple[type, str], tuple[int, Card | Lane]] = {}
        self._removed: dict[tuple[type, str], tuple[int, Card | Lane]] = {}
