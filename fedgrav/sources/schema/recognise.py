"""Gives each column of a table its role, from the user's word and the first rows."""

from collections.abc import Iterable
from itertools import islice
from statistics import mode

from fedgrav.features.labels import label_key
from fedgrav.sources.batch import Floats
from fedgrav.sources.formats.cells import Cells
from fedgrav.sources.formats.layout import Layout
from fedgrav.sources.schema import clues, kinds, names
from fedgrav.sources.schema.housekeeping import Context, context_of
from fedgrav.sources.schema.long_tables import find_long_table
from fedgrav.sources.schema.numbers import AMBIGUOUS_COMMA, NumberFormat
from fedgrav.sources.schema.overrides import NO_COLUMN, Overrides, is_same_name, matches
from fedgrav.sources.schema.roles import Flow, Roles
from fedgrav.sources.schema.table_column import Columns, TableColumn, highest
from fedgrav.sources.schema.time_columns import find_time, first_calendar, take_time
from fedgrav.text import listed

_DECIMAL_VOTES = 5


def recognise(
    first: Cells, layout: Layout | None, overrides: Overrides, like: Roles | None = None
) -> Roles:
    """The roles of a file's columns. Those that `like` also has stay what they are there."""
    roles, columns = Roles(), _columns_of(first, layout.separator if layout else None)
    has_header = not layout or bool(layout.header)
    for name in overrides.ignore:
        roles.ignored |= {c.name: kinds.ON_REQUEST for c in _named(columns, name, lenient=True)}
    time, order = overrides.time_and_order()
    times, devices = _named(columns, time), _named(columns, overrides.device)
    labels = _named(columns, overrides.label, lenient=bool(like))
    nodes = _named(columns, overrides.node)
    if like:
        _inherit(roles, like, columns)
        devices = devices or [c for n in like.device_columns for c in _named(columns, n, True)]

    def free() -> Columns:
        return [c for c in columns if not roles.knows(c.name) and c not in times + devices]

    _take_flow(roles, columns)
    _take_labels(roles, free(), labels, overrides, has_header, like)
    times = times if time else find_time(free())
    is_wide = any(_is_watched(column, overrides) for column in columns)
    if times and not (roles.flow or is_wide):
        chosen = devices if devices or overrides.device else None
        others = [column for column in free() if column not in nodes]
        roles.long, devices = find_long_table(others, times, chosen) or (None, devices)
    if not (devices or overrides.device or roles.long):
        devices = _find_device(roles, [c for c in free() if not _is_watched(c, overrides)], times)
    is_in_rounds = times and clues.numbers_rounds(times[0], devices + nodes)
    if is_in_rounds and not (time or roles.flow or roles.long):
        # Rows that are in no order make no streams, so a mere `id` names no device.
        times, devices = [], [d for d in devices if overrides.device or kinds.device_rank(d) > 1]
    if devices and not (times or time or roles.flow):
        times = [column for column in free() if clues.counts_readings(column, devices[0])][:1]
    roles.device, roles.node = _first_name(devices), _first_name(nodes)
    roles.device_parts = tuple(column.name for column in devices[1:])
    take_time(roles, times, order or (like.time_format.order if like else None))
    if roles.long:
        roles.ignored |= {column.name: "not the value" for column in free() if column.values}
    else:
        _take_readings(roles, columns, free(), overrides, devices + nodes)
    return roles


def check_patterns(overrides: Overrides, known: list[str]) -> None:
    """Refuse a name or a pattern to ignore or to watch that fits none of the `known` columns."""
    for pattern in (*overrides.ignore, *overrides.watch):
        if not any(matches(name, pattern) for name in known):
            raise _no_such_column(pattern, known)


def table_context(roles: Roles, siblings: Iterable[str]) -> Context | None:
    """The context of a table's columns; None for a flow log, which has no housekeeping."""
    return None if roles.flow else context_of(siblings)


def admit(
    roles: Roles,
    column: TableColumn,
    overrides: Overrides,
    context: Context | None,
    device: TableColumn | None = None,
    calendar: Floats | None = None,
) -> None:
    """Take a column that has no special role as a reading, or leave it out."""
    if overrides.ignores(column.name):
        roles.assign(column.name, kinds.ON_REQUEST)
    elif column.values:
        reason = not overrides.watches(column.name) and (
            kinds.why_left_out(column, context, roles.timed)
            or clues.why_left_out(column, device, calendar)
        )
        roles.assign(column.name, reason or kinds.reading_kind(column))


def _take_readings(
    roles: Roles, columns: Columns, free: Columns, overrides: Overrides, devices: Columns
) -> None:
    """Admit the `free` ones of a wide table's `columns`."""
    context = table_context(roles, [column.name for column in columns])
    device, calendar = next(iter(devices), None), first_calendar(roles, columns)
    for column in free:
        admit(roles, column, overrides, context, device, calendar)
    # A file of nothing but signal strengths or battery levels is about those.
    if not roles.readings and all(column.values for column in free):
        for column in free:
            del roles.ignored[column.name]
            admit(roles, column, overrides, None, device, calendar)


def _columns_of(cells: Cells, separator: str | None) -> Columns:
    """The columns of a file's first rows, each told the decimal mark of the file as a whole."""
    columns = [TableColumn(name, values) for name, values in cells.columns.items()]
    marks = list(islice(filter(None, (column.own_decimal for column in columns)), _DECIMAL_VOTES))
    decimal = mode(marks) if marks else _assumed_decimal(columns, separator)
    for column in columns:
        column.decimal = decimal
    return columns


def _assumed_decimal(columns: Columns, separator: str | None) -> str:
    """The decimal mark of a file in which no number proves it."""
    for column in columns:
        if unclear := next(filter(AMBIGUOUS_COMMA.fullmatch, column.values), None):
            if separator in (",", ";"):
                return "," if separator == ";" else "."
            raise ValueError(
                f"the comma of {unclear!r} in {column.name!r} could mark decimals or thousands;"
                " write the numbers with a decimal point and no grouping"
            )
    return "."


def _inherit(roles: Roles, like: Roles, columns: Columns) -> None:
    for column in columns:
        if column.name in like.readings:
            spelling = like.readings[column.name]
            if spelling and spelling.decimal != column.decimal:
                spelling = column.format or NumberFormat(column.decimal)
            roles.readings[column.name] = spelling
        elif like.ignored.get(column.name, kinds.LABEL) not in (kinds.LABEL, kinds.TIME):
            roles.ignored[column.name] = like.ignored[column.name]


def _is_watched(column: TableColumn, overrides: Overrides) -> bool:
    """Whether the user calls it a reading by its very name, so that it can have no other role."""
    return any(is_same_name(column.name, name) for name in overrides.watch)


def _first_name(columns: Columns) -> str | None:
    return columns[0].name if columns else None


def _named(columns: Columns, name: str | None, lenient: bool = False) -> Columns:
    """The column that the user means, as a list that is empty if they mean none."""
    if not name:
        return []
    found = [column for column in columns if column.name == name] or [
        column for column in columns if is_same_name(column.name, name)
    ]
    if not found and not lenient and name.casefold() != NO_COLUMN:
        raise _no_such_column(name, [column.name for column in columns])
    return found[:1]


def _no_such_column(name: str, known: list[str]) -> ValueError:
    return ValueError(f"there is no column {name!r}; the columns are {listed(known, 20)}")


def _take_flow(roles: Roles, columns: Columns) -> None:
    source, destination = (
        next((c.name for c in columns if c.is_named(end) and kinds.is_address(c)), None)
        for end in (names.SOURCE, names.DESTINATION)
    )
    if source and destination:
        port = next((c.name for c in columns if c.is_named(names.DESTINATION_PORT)), None)
        roles.flow = Flow(source, destination, port)


def _take_labels(
    roles: Roles,
    free: Columns,
    chosen: Columns,
    overrides: Overrides,
    has_header: bool,
    like: Roles | None,
) -> None:
    """Choose the label and the classes, and leave out whatever else gives the label away."""
    known, normal = (like.label, like.classes) if like else (), overrides.normal
    free = [column for column in free if not _is_watched(column, overrides)]
    found = [c for c in free if c.name in known or kinds.is_label(c, has_header)]

    def rank(column: TableColumn) -> int:
        return kinds.label_rank(column) + 4 * bool(normal and label_key(normal) in column.keys)

    label = chosen if overrides.label else highest(found, rank)
    rest = [column for column in free if column not in label]
    echoes = [column for column in rest if label and clues.repeats_label(column, label[0])]
    roles.label = _first_name(label)
    if not overrides.label:
        second = [column for column in rest if column in found and not column.format]
        roles.classes = _first_name([*filter(rank, second), *echoes])
    roles.ignored |= {c.name: kinds.LABEL for c in echoes + found if not roles.knows(c.name)}


def _find_device(roles: Roles, columns: Columns, times: Columns) -> Columns:
    """The columns that together name a device."""
    if roles.flow:
        return [column for column in columns if column.name == roles.flow.source]
    if keys := kinds.naming_keys([column.name for column in columns + times]):
        return [column for key in keys for column in _named(columns, key)]

    def rank(column: TableColumn) -> float:
        by_name = kinds.device_rank(column)
        total = 5 * (bool(times) and clues.tells_rows_apart(column, times)) + by_name
        # What is new in nearly every row names a message or a product, whatever it is called.
        is_unique = total and by_name < 4 and len(column.text) >= 50 and column.variety > 0.9
        return 0 if is_unique or kinds.is_unreadable_time(column) else total

    first = highest(columns, rank)
    # Sensor 1 of one site is not sensor 1 of the next.
    usable = [column for column in columns if times and not kinds.is_unreadable_time(column)]
    return first + clues.further_names(usable, times + first) if usable else first
