"""The layout of a delimited file: its separator, its column names and where its rows start."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

from fedgrav.features.labels import tidy
from fedgrav.sources.limits import MAX_COLUMNS, TOO_WIDE
from fedgrav.sources.schema.numbers import NumberFormat, is_placeholder

Row = list[str]

ANNOTATION = re.compile(r"^#(group|datatype|default),.*", re.MULTILINE)  # above InfluxDB's tables

_SAMPLE_LINES, _FEWEST_LINES, _SAMPLE_LENGTH = 200, 30, 1 << 16  # fewer lines if they are long
_NUMBER_OR_TIME = re.compile(
    r"[-+(\u2212]?[.,]?\d[\d\s.,:/+\-TZeE)]*(\s?[^\d_]{1,3})?|(.*[^-+\d])?\d+:\d\d.*"
)
_UNIT = re.compile(r"[\[(].*[\])]|.{0,3}[°%/].{0,3}|.{0,3}|units?", re.IGNORECASE)
# Labelled Zeek logs in the wild set their added columns apart with runs of spaces.
_ZEEK_PADDING = "   "


@dataclass
class Layout:
    """How to cut lines into cells. Rows start after `preamble` lines."""

    separator: str
    names: list[str]
    preamble: int
    header: Row | None
    also_separator: str | None = None
    quoted: bool = True
    nulls: list[str] = field(default_factory=lambda: [""])
    flags: list[str] = field(default_factory=list)

    @property
    def is_influxdb(self) -> bool:
        return self.names[1:3] == ["result", "table"]


def find_layout(text: str) -> Layout:
    """The layout that a file's first lines show."""
    n_lines = min(max(text.count("\n", 0, _SAMPLE_LENGTH), _FEWEST_LINES), _SAMPLE_LINES)
    lines = text.split("\n", n_lines)[:-1]
    if any(line.startswith("#fields") for line in lines):
        return _zeek_layout(lines)
    lines = [ANNOTATION.sub("", line) for line in lines]
    if (first := next(filter(None, lines), "")).startswith(",result,table,"):
        return Layout(",", unique_names(first.split(",")), 0, first.split(","))
    separator, width = _find_separator(lines)
    if width > MAX_COLUMNS:
        raise ValueError(f"{width:,} columns are {TOO_WIDE}")
    rows = [list(map(tidy, _cells(line, separator))) for line in lines]
    at, preamble = _find_header(rows, width)
    header = None if at is None else rows[at]
    if header and _has_row_names(header, rows[preamble:], width):
        header = ["", *header]
    if header and not _fits(header, rows, width):
        raise ValueError(f"the header has {len(header)} names, but rows have {width} cells")
    names = unique_names(((header or []) + [""] * width)[:width])
    return Layout(separator, names, preamble, header, " +" if separator == " " else None)


def _has_row_names(header: Row, body: list[Row], width: int) -> bool:
    """Whether rows start with a name that has no heading, as R writes them."""
    rows = [row for row in body if len(row) == width]
    is_one_short = len(header) == width - 1 and any(row[-1] for row in rows)
    row_names = {row[0] for row in rows if row[0].isdigit() or _is_name(row[0])}
    return is_one_short and len(row_names) == len(rows)


def _fits(header: Row, rows: list[Row], width: int) -> bool:
    """A separator may end the header alone, or the rows alone."""
    if len(header) >= width:
        return not any(header[width:])
    return not any(row[-1] for row in rows if len(row) == width)


def _zeek_layout(lines: list[str]) -> Layout:
    comments = [line.replace(_ZEEK_PADDING, "\t") for line in lines if line.startswith("#")]
    said = {key: values for key, *values in (line.split("\t") for line in reversed(comments))}
    if not said.get("#fields"):
        raise ValueError("the #fields line of this Zeek log has no names separated by tabs")
    names = unique_names(said["#fields"])
    padded = any(line.startswith("#fields") and _ZEEK_PADDING in line for line in lines)
    types = zip(names, said.get("#types", []), strict=False)
    return Layout(
        separator="\t",
        names=names,
        preamble=0,
        header=names,
        also_separator=_ZEEK_PADDING if padded else None,
        quoted=False,
        nulls=["", *said.get("#unset_field", ["-"]), *said.get("#empty_field", ["(empty)"])],
        flags=[name for name, kind in types if kind == "bool"],
    )


def _find_separator(lines: list[str]) -> tuple[str, int]:
    """The separator that gives the most lines one width. A comma may be decimal, so it is last."""
    lines = [line for line in lines if line.strip() and not line.startswith(("sep=", "# "))]
    if lines[1:] and "," not in lines[0] and all(re.fullmatch(r"-?\d+,\d+", x) for x in lines[1:]):
        return ";", 1
    for separators in ("\t;|,", " "):
        found = []
        for separator in separators:
            widths = Counter(len(_cells(line, separator)) for line in lines)
            width = max(widths, key=widths.__getitem__, default=1)
            # With few rows a title or a cut line can be as common as a whole row.
            if widths[width] < 3:
                width = max(widths, default=1) if width == 1 and separator != " " else width
            if width > 1:
                found.append((widths[width], separator, width))
        if found:
            return max(found, key=lambda option: option[0])[1:]
    return ",", 1


def _cells(line: str, separator: str) -> Row:
    try:
        return next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return line.split(separator)


def _find_header(rows: list[Row], width: int) -> tuple[int | None, int]:
    """The index of the header, if there is one, and of the first row of data."""
    full = [i for i, row in enumerate(rows) if len(row) == width and any(row)]
    distinct = list(dict.fromkeys(tuple(rows[i]) for i in full))
    body = distinct[len(distinct) // 2 :][:9]
    hits = [sum(_is_value(row[c]) for row in body) for c in range(width)]
    valued = [c for c in range(width) if 2 * hits[c] > len(body)]
    if not valued:
        return (full[0], full[0] + 1) if full else (None, 0)

    # Export details above a table may hold a value, but not in every column that the table does.
    always = [c for c in valued if hits[c] == len(body)] or valued[:1]
    start = next(i for i in full if all(_is_value(rows[i][c]) for c in always))
    headings = [i for i in range(start) if _is_heading(rows[i], valued, width)]
    if not headings:
        first = rows[full[0]]
        is_named = any(_is_name(first[c]) for c in valued) or first == [*map(str, range(width))]
        return (full[0], full[0] + 1) if is_named else (None, 0)
    headings = [i for i in headings if not any(rows[i][width:])] or headings
    header = rows.index(rows[max(headings, key=lambda i: (*_header_rank(rows[i]), i))])
    return header, next(i for i in count(header + 1) if i not in headings)


def _is_heading(row: Row, valued: list[int], width: int) -> bool:
    """Whether it has words, or a dash for no unit, and no value where the table has values."""
    cells = [row[c] for c in valued if c < len(row)]
    has_words = any(_is_name(cell) or cell == "-" for cell in cells)
    return len(row) >= width - 1 and has_words and not any(map(_is_value, cells))


def _is_name(cell: str) -> bool:
    return not is_placeholder(cell) and not _is_value(cell)


def _header_rank(row: Row) -> tuple[int, bool, int]:
    """Titles, groups and units have fewer distinct names than the header, or shorter ones."""
    names = set(row) - {""}
    has_time = any(re.search("time|date", name, re.IGNORECASE) for name in names)
    return len(names), has_time, -sum(bool(_UNIT.fullmatch(name)) for name in names)


def _is_value(cell: str) -> bool:
    if is_placeholder(cell) or len(cell) > 60:
        return False
    return bool(_NUMBER_OR_TIME.fullmatch(cell)) or NumberFormat().parse(cell) is not None


def unique_names(header: Row) -> list[str]:
    """A name for each column, also for one whose heading is empty or comes twice."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = stem = cell.removeprefix("# ") or f"column_{position}"
        copies = 1
        while name in names:
            copies += 1
            name = f"{stem}_{copies}"
        names[name] = None
    return list(names)
