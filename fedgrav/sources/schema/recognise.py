"""Gives each column its role, from the user's word and the first rows."""

from collections.abc import Callable, Iterable

from fedgrav.features.labels import label_key, tidy
from fedgrav.sources.schema import clues, names
from fedgrav.sources.schema.column import Column
from fedgrav.sources.schema.numbers import NumberFormat
from fedgrav.sources.schema.roles import Flow, Overrides, Roles
from fedgrav.sources.schema.times import Clock
from fedgrav.text import listed

_NO_COLUMN = "none"


def recognise(
    columns: list[Column], overrides: Overrides, has_header: bool, like: Roles | None = None
) -> Roles:
    """The roles of a file's columns. Those that `like` also has stay what they are there."""
    roles = Roles()
    for name in overrides.ignore:
        roles.ignored |= {c.name: "on request" for c in _named(columns, name, lenient=bool(like))}
    time, _, order = (overrides.time or "").rpartition(":")
    if order not in ("dmy", "mdy"):
        time, order = overrides.time or "", ""
    times, devices = _named(columns, time), _named(columns, overrides.device)
    labels = _named(columns, overrides.label, lenient=bool(like))
    nodes = _named(columns, overrides.node)
    if like:
        _inherit(roles, like, columns)
        devices = devices or _named(columns, like.device, lenient=True)

    def free() -> list[Column]:
        return [c for c in columns if not roles.knows(c.name) and c not in times + devices]

    _take_flow(roles, columns)
    known_labels = (like.label, like.classes) if like else ()
    found = [c for c in free() if c.name in known_labels or clues.is_label(c, not has_header)]
    if overrides.label:
        roles.label = _first_name(labels)
    else:
        _take_labels(roles, found, overrides.normal)
    _take_echoes(roles, labels or found, free(), as_classes=not overrides.label)
    roles.ignored |= {column.name: "label" for column in found if not roles.knows(column.name)}

    times = times if time else _find_time(free())
    devices = devices or ([] if overrides.device else _find_device(roles, free(), times))
    if times and not time and not roles.flow and clues.numbers_rounds(times[0], devices + nodes):
        # Rows that are in no order make no streams, so a mere `id` names no device.
        times, devices = [], [d for d in devices if overrides.device or clues.device_rank(d) > 1]
    if devices and not (times or time or roles.flow):
        times = [column for column in free() if clues.counts_readings(column, devices[0])][:1]
    roles.device, roles.node = _first_name(devices), _first_name(nodes)
    _take_time(roles, times, order or (like.clock.order if like else None))
    for column in free():
        roles.admit(column, next(iter(devices + nodes), None))
    return roles


def _inherit(roles: Roles, like: Roles, columns: list[Column]) -> None:
    for column in columns:
        if column.name in like.readings:
            spelling = like.readings[column.name]
            if spelling and spelling.decimal != column.decimal:
                spelling = column.format or NumberFormat(column.decimal)
            roles.readings[column.name] = spelling
        elif like.ignored.get(column.name, "label") not in ("label", "time"):
            roles.ignored[column.name] = like.ignored[column.name]


def _first_name(columns: list[Column]) -> str | None:
    return columns[0].name if columns else None


def _named(columns: list[Column], name: str | None, lenient: bool = False) -> list[Column]:
    """The column that the user means, as a list that is empty if they mean none."""
    if not name:
        return []
    found = [column for column in columns if column.name == name] or [
        column for column in columns if column.name.casefold() == tidy(name).casefold()
    ]
    if not found and not lenient and name.casefold() != _NO_COLUMN:
        known = listed([column.name for column in columns], 20)
        raise ValueError(f"there is no column {name!r}; the columns are {known}")
    return found[:1]


def _best(columns: Iterable[Column], rank: Callable[[Column], float]) -> list[Column]:
    """The first column of the highest rank, if any ranks above 0."""
    best = max(columns, key=rank, default=None)
    return [best] if best and rank(best) else []


def _take_flow(roles: Roles, columns: list[Column]) -> None:
    source, destination = (
        next((c.name for c in columns if c.is_named(end) and clues.is_address(c)), None)
        for end in (names.SOURCE, names.DESTINATION)
    )
    if source and destination:
        port = next((c.name for c in columns if c.is_named(names.DESTINATION_PORT)), None)
        roles.flow = Flow(source, destination, port)


def _take_labels(roles: Roles, labels: list[Column], normal: str | None) -> None:
    def rank(column: Column) -> int:
        return clues.label_rank(column) + 4 * bool(normal and label_key(normal) in column.keys)

    roles.label = _first_name(_best(labels, rank))
    others = [c for c in labels if c.name != roles.label and not c.format and rank(c)]
    roles.classes = _first_name(others)


def _take_echoes(roles: Roles, labels: list[Column], free: list[Column], as_classes: bool) -> None:
    """Keep out of the readings whatever gives the label away."""
    for label in [column for column in labels if column.name == roles.label]:
        for echo in [column for column in free if clues.repeats_label(column, label)]:
            if as_classes and not roles.classes:
                roles.classes = echo.name
            else:
                roles.ignored[echo.name] = "label"


def _find_time(columns: list[Column]) -> list[Column]:
    best = _best(columns, clues.time_rank)
    if best and best[0].spelt in ("date", "clock"):
        dates, clocks, both = (
            _best((column for column in columns if column.spelt == kind), clues.time_rank)
            for kind in ("date", "clock", "datetime")
        )
        return dates + clocks if dates and clocks else both or best
    return best


def _take_time(roles: Roles, times: list[Column], order: str | None) -> None:
    roles.time = tuple(column.name for column in times)
    if times and not times[0].spelt and times[0].values:
        if not times[0].format:
            raise ValueError(f"{times[0].values[0]!r} in {times[0].name!r} is not a known time")
        roles.clock = Clock(times[0].format, clues.tick(times[0]))
    roles.clock.order = order


def _find_device(roles: Roles, columns: list[Column], times: list[Column]) -> list[Column]:
    if roles.flow:
        return [column for column in columns if column.name == roles.flow.source]

    def rank(column: Column) -> float:
        by_name = clues.device_rank(column)
        splits = bool(times) and clues.tells_rows_apart(column, times[-1])
        total = 5 * splits + by_name
        # What is new in nearly every row names a message or a product, whatever it is called.
        is_unique = total and by_name < 4 and len(column.text) >= 50 and column.variety > 0.9
        return 0 if is_unique else total

    return _best(columns, rank)
