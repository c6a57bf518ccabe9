"""What could not be read, counted in bounded memory."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from fedgrav.sources.batch import Unread
from fedgrav.text import counted, listed

_SHOWN = 5


@dataclass
class BadCells:
    """The cells of one column that were taken as missing, and the first of them."""

    count: int
    line: int
    value: str


@dataclass
class Problems:
    """Bad lines, bad cells, rows passed over and Suricata's alerts, so far."""

    bad_lines: int = 0
    first_bad_lines: list[Unread] = field(default_factory=list)
    bad_cells: dict[str, BadCells] = field(default_factory=dict)
    passed_over: Counter[str] = field(default_factory=Counter)
    n_alerts: int = 0

    def count_rows(self, unread: Iterable[Unread]) -> None:
        for row in unread:
            if not row.bad:
                self.passed_over[row.cause] += 1
                continue
            self.bad_lines += 1
            if len(self.first_bad_lines) < _SHOWN:
                self.first_bad_lines.append(row)

    def count_cells(self, column: str, count: int, line: int, value: str) -> None:
        self.bad_cells.setdefault(column, BadCells(0, line, value[:40])).count += count

    def absorb(self, other: "Problems", name: str) -> None:
        """Add those of one more file."""
        named = [row._replace(cause=f"{row.cause}, in {name}") for row in other.first_bad_lines]
        self.first_bad_lines = (self.first_bad_lines + named)[:_SHOWN]
        self.bad_lines += other.bad_lines
        self.n_alerts += other.n_alerts
        self.passed_over += other.passed_over
        for column, cells in other.bad_cells.items():
            self.count_cells(column, cells.count, cells.line, cells.value)

    def describe(self) -> list[str]:
        """A few lines for the user; none if everything was read."""
        lines = []
        if self.bad_lines:
            first = "; ".join(f"line {row.line}: {row.cause}" for row in self.first_bad_lines)
            more = "; ..." if self.bad_lines > _SHOWN else ""
            lines.append(f"{counted(self.bad_lines, 'bad line')} skipped ({first}{more})")
        worst = sorted(self.bad_cells.items(), key=lambda item: -item[1].count)
        lines += [
            f"{counted(cells.count, 'bad cell')} in {column!r} taken as missing"
            f" (first on line {cells.line}: {cells.value!r})"
            for column, cells in worst[:_SHOWN]
        ]
        if rest := [column for column, _ in worst[_SHOWN:]]:
            lines.append(f"bad cells also in {listed(rest)}")
        lines += [
            f"{counted(count, 'row')} passed over: {cause}"
            for cause, count in self.passed_over.items()
        ]
        if self.n_alerts:
            lines.append(
                f"{counted(self.n_alerts, 'Suricata alert')} kept as their hosts' evidence"
            )
        return lines
