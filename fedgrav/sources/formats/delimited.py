"""CSV, TSV and Zeek logs, cut into cells of text with a line number for each row."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fedgrav.sources.batch import Integers, Unread
from fedgrav.sources.formats.cells import Cells
from fedgrav.sources.formats.layout import ANNOTATION, Layout, unique_names
from fedgrav.sources.formats.lines import Block, count_lines
from fedgrav.sources.formats.nfdump import without_summary
from fedgrav.text import counted

_MOST_LINES_IN_A_ROW = 50
_SUMMARY = re.compile(r"\W*((grand |sub)?totals?|sum|average|mean)\W*", re.IGNORECASE)
_SUMMARY_ROWS = 3


class DelimitedParser:
    """Parses the blocks of one file. The reader guesses no types, so no guess spoils a value."""

    def __init__(self, layout: Layout) -> None:
        self._empty_rows: list[int] = []
        self._numbers: list[str] = []
        self._lay_out(layout)

    def _lay_out(self, layout: Layout) -> None:
        self.layout = layout
        mark = re.escape(layout.separator)
        cell = rf'(?:"(?:[^"]|"")*+"[^{mark}]*+|(?!")[^{mark}]*+)'
        strict = rf'(?:"(?:[^"]|"")*+"|[^"\n{mark}]*+)'
        self._closed = re.compile(rf"{cell}(?:{mark}{cell})*+")
        self._whole_row = re.compile(rf"{strict}(?:{mark}{strict}){{{len(layout.names) - 1}}}")

    def expect_numbers(self, names: Iterable[str]) -> None:
        """Read these columns straight to floats, which is faster, while all their cells allow."""
        self._numbers = [name for name in names if name not in self.layout.flags]

    def read(self, blocks: Iterable[Block]) -> Iterator[Cells]:
        held = Block("")
        for block in self._tables(blocks) if self.layout.is_influxdb else blocks:
            if held.text:
                block = Block(held.text + block.text, held.first_line, block.unread)
            cells, held = self._parse(block, last=False)
            yield cells
        if held.text:
            yield self._parse(held, last=True)[0]

    def _tables(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """The blocks, cut at each header of an InfluxDB export, whose tables may differ."""
        for block in blocks:
            line, unread = block.first_line, block.unread
            for text in filter(None, re.split("(?m)^(?=,result,table,)", block.text)):
                if text.startswith(",result,table,"):
                    header = text.partition("\n")[0].split(",")
                    self._lay_out(replace(self.layout, names=unique_names(header), header=header))
                yield Block(ANNOTATION.sub("", text), line, unread)
                line, unread = line + text.count("\n"), []

    def _parse(self, block: Block, last: bool) -> tuple[Cells, Block]:
        """The block's rows, and its last lines if they start a row that it does not finish."""
        text, unread, held = self._regular(block), list(block.unread), Block("")
        table, refused = self._cut(text)
        if (refused or self._has_padded_quotes(table)) and (mended := self._mended(text)) != text:
            table, refused = self._cut(text := mended)
        if self.layout.quoted and '"' in text:
            spans_lines = len(table) + len(refused) != count_lines(text)
            if spans_lines or not self._closed.fullmatch(text[text.rfind("\n", 0, -1) + 1 : -1]):
                text, held = self._join_quoted(text, block.first_line, unread, last)
                table, refused = self._cut(text)
        offsets = np.delete(np.arange(len(table) + len(refused)), [r.number - 1 for r in refused])
        unread += [
            Unread(
                block.first_line + row.number - 1,
                f"{counted(row.actual_columns, 'cell')} instead of {row.expected_columns}",
            )
            for row in refused
            if row.text.strip() and not row.text.startswith(("#", "```"))
        ]
        table, lines = self._only_data(table, offsets, text, block.first_line, unread)
        columns = {
            name: cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
            for name, cells in zip(self.layout.names, table.columns, strict=True)
        }
        for name in self.layout.flags:
            columns[name] = pc.equal(columns[name], "T")
        return Cells(columns, lines, sorted(unread)), held

    def _regular(self, block: Block) -> str:
        """The text with its preamble blanked and one separator throughout."""
        text, layout = block.text, self.layout
        if (preamble := layout.preamble - block.first_line + 1) > 0:
            *skipped, rest = text.split("\n", preamble)
            text = "\n" * len(skipped) + rest
        if layout.separator == " ":
            text = re.sub(r"(?m)^ +| +$", "", text)
        if layout.also_separator:
            text = re.sub(layout.also_separator, layout.separator, text)
        return text

    def _has_padded_quotes(self, table: pa.Table) -> bool:
        texts = (cells for cells in table.columns if cells.type == pa.string())
        return any(pc.any(pc.starts_with(cells, ' "')).as_py() for cells in texts)

    def _mended(self, text: str) -> str:
        """Without nfdump's summary, and with no space before a quoted cell. Both are rare."""
        text, mark = without_summary(text), self.layout.separator
        return text.replace(f'{mark} "', f'{mark}"') if self.layout.quoted else text

    def _cut(self, text: str) -> tuple[pa.Table, list[csv.InvalidRow]]:
        try:
            return self._cut_as(text, dict.fromkeys(self._numbers, pa.float64()))
        except pa.ArrowInvalid:
            self._numbers = []
            return self._cut_as(text, {})

    def _cut_as(
        self, text: str, types: dict[str, pa.DataType]
    ) -> tuple[pa.Table, list[csv.InvalidRow]]:
        refused: list[csv.InvalidRow] = []

        def refuse(row: csv.InvalidRow) -> str:
            refused.append(row)
            return "skip"

        layout, data = self.layout, (text or "\n").encode()
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=layout.names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=layout.separator,
                quote_char='"' if layout.quoted else False,
                ignore_empty_lines=False,
                invalid_row_handler=refuse,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(layout.names, pa.string()) | types,
                null_values=layout.nulls,
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return table, refused

    def _join_quoted(
        self, text: str, first_line: int, unread: list[Unread], last: bool
    ) -> tuple[str, Block]:
        """Put each row on one line, so that a stray quote costs its own line and no more."""
        lines = text.split("\n")[:-1]
        for start, line in enumerate(lines):
            if '"' not in line or self._closed.fullmatch(line):
                continue
            end = self._end_of_row(lines, start)
            if end is None and not last and len(lines) - start < _MOST_LINES_IN_A_ROW:
                held = Block("\n".join([*lines[start:], ""]), first_line + start)
                return "\n".join([*lines[:start], ""]), held
            if end:
                lines[start:end] = [" ".join(lines[start:end])] + [""] * (end - start - 1)
            else:
                lines[start] = ""
                unread.append(Unread(first_line + start, "a quote is never closed"))
        return "\n".join([*lines, ""]), Block("")

    def _end_of_row(self, lines: list[str], start: int) -> int | None:
        """Where the row with an open quote ends: 0 if it is no row, None if that is yet to show."""
        for end in range(start + 2, min(start + _MOST_LINES_IN_A_ROW, len(lines)) + 1):
            line = lines[end - 1]
            if '"' in line and self._closed.fullmatch(row := "\n".join(lines[start:end])):
                return end if self._whole_row.fullmatch(row) else 0
            if self.layout.separator in line and self._whole_row.fullmatch(line):
                return 0
        return None

    def _only_data(
        self, table: pa.Table, offsets: Integers, text: str, first_line: int, unread: list[Unread]
    ) -> tuple[pa.Table, Integers]:
        """Drop blank lines, empty rows, the header where it comes again, and totals."""
        lines = offsets + first_line
        keep = np.ones(len(table), dtype=bool)
        if all(column.null_count for column in table.columns):
            keep = np.any([np.asarray(column.is_valid()) for column in table.columns], axis=0)
            texts = text.split("\n", offsets[~keep].max(initial=0) + 1)
            self._empty_rows += [int(first_line + i) for i in offsets[~keep] if texts[i]]
        if self.layout.header and not self._numbers:
            keep &= ~self._is_header(table)
        for row in np.flatnonzero(keep)[-_SUMMARY_ROWS:]:
            if _SUMMARY.fullmatch(str(table[0][row].as_py())):
                keep[row] = False
                unread.append(Unread(int(lines[row]), "a total, not a reading", bad=False))
        # Spreadsheets leave empty rows below a table, so only those above a real row count.
        end = lines[keep].max(initial=0)
        unread += [Unread(line, "empty", bad=False) for line in self._empty_rows if line < end]
        self._empty_rows = [line for line in self._empty_rows if line > end]
        return (table, lines) if keep.all() else (table.filter(keep), lines[keep])

    def _is_header(self, table: pa.Table) -> np.ndarray:
        same = np.ones(len(table), dtype=bool)
        for column, name in zip(table.columns, self.layout.header or [], strict=False):
            if same.any():
                cells = pc.ascii_trim_whitespace(column).fill_null("")
                same &= np.asarray(pc.is_in(cells, pa.array([name, "\ufeff" + name])))
        return same
