"""The layout of a delimited file: its separator, its column names and where its rows start."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field

from fedgrav.sources.limits import MAX_COLUMNS, TOO_WIDE
from fedgrav.sources.numbers import MISSING, NumberFormat
from fedgrav.sources.text import tidy

Row = list[str]

_SAMPLE_LINES = 200
_HEADER_LINES = 60
_DIGITS_FIRST = re.compile(r"[-+(\u2212]?[.,]?\d[\d\s.,:/+\-TZeE)]*(\s?[^\d_]{1,3})?|.*\d:\d\d.*")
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


def find_layout(text: str) -> Layout:
    """The layout that a file's first lines show."""
    lines = text.split("\n", _SAMPLE_LINES)[:-1]
    if any(line.startswith("#fields") for line in lines):
        return _zeek_layout(lines)
    separator, width = _find_separator(lines)
    if width > MAX_COLUMNS:
        raise ValueError(f"{width:,} columns are {TOO_WIDE}")
    rows = [_cells(line, separator) for line in lines]
    at, preamble = _find_header(rows, width)
    header = None if at is None else rows[at]
    if at is not None and len(rows[at]) < width and any(r[-1] for r in rows if len(r) == width):
        raise ValueError(
            f"the header on line {at + 1} has {len(rows[at])} names, but rows have {width} cells"
        )
    names = _unique_names(((header or []) + [""] * width)[:width])
    return Layout(separator, names, preamble, header, " +" if separator == " " else None)


def _zeek_layout(lines: list[str]) -> Layout:
    comments = [line.replace(_ZEEK_PADDING, "\t") for line in lines if line.startswith("#")]
    said = {key: values for key, *values in (line.split("\t") for line in reversed(comments))}
    if "#fields" not in said:
        raise ValueError("only Zeek logs that are separated by tabs can be read")
    names = _unique_names(said["#fields"])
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
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        cells = line.split(separator)
    return [tidy(cell) for cell in cells]


def _find_header(rows: list[Row], width: int) -> tuple[int | None, int]:
    """The index of the header, if there is one, and of the first row of data."""
    full = [i for i, row in enumerate(rows) if len(row) == width and any(row)]
    body = [rows[i] for i in full[len(full) // 2 :][:9]]
    valued = [c for c in range(width) if 2 * sum(_is_value(row[c]) for row in body) > len(body)]
    if not valued:
        return (full[0], full[0] + 1) if full else (None, 0)

    def is_heading(row: Row) -> bool:
        cells = [row[c] for c in valued if c < len(row)]
        named = {cell for cell in row if cell.casefold() not in MISSING}
        return (
            width - 1 <= len(row)
            and not any(row[width:])
            and not any(map(_is_value, cells))
            and 2 * len(named) > min(width, 2) + (width > 2)
        )

    def is_data(row: Row) -> bool:
        return len(row) == width and any(_is_value(row[c]) for c in valued)

    # Export details above the table can look like data, but not for many lines in a row.
    data = [i for i, row in enumerate(rows) if is_data(row)]
    settled = next((i for i in data if _run_is_like(rows[i : i + 3], body, valued)), data[0])
    headings = [i for i in range(min(settled, _HEADER_LINES)) if is_heading(rows[i])]
    if not headings:
        first = rows[data[0]]
        named = any(not _is_value(first[c]) and first[c].casefold() not in MISSING for c in valued)
        if named or first == [str(c) for c in range(width)]:
            return data[0], data[0] + 1
        return None, 0
    header = max(headings, key=lambda i: _header_rank(rows[i], i))
    return header, next(i for i in range(header + 1, len(rows) + 1) if i not in headings)


def _run_is_like(rows: list[Row], body: list[Row], valued: list[int]) -> bool:
    """Whether each of these rows has a value wherever all the rows of the body have one."""
    always = [c for c in valued if all(_is_value(row[c]) for row in body)]
    return all(len(row) == len(body[0]) and all(_is_value(row[c]) for c in always) for row in rows)


def _header_rank(row: Row, index: int) -> tuple[int, bool, int, int]:
    """Titles, groups and units have fewer distinct names than the header, or shorter ones."""
    names = set(row) - {""}
    has_time = any(re.search("time|date", name, re.IGNORECASE) for name in names)
    return len(names), has_time, -sum(bool(_UNIT.fullmatch(name)) for name in names), index


def _is_value(cell: str) -> bool:
    if cell.casefold() in MISSING or len(cell) > 60:
        return False
    return bool(_DIGITS_FIRST.fullmatch(cell)) or NumberFormat().parse(cell) is not None


def _unique_names(header: Row) -> list[str]:
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = stem = cell.removeprefix("# ") or f"column_{position}"
        copies = 1
        while name in names:
            copies += 1
            name = f"{stem}_{copies}"
        names[name] = None
    return list(names)
