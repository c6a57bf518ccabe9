"""Binary files: workbooks, which become CSV, and the formats that are refused by name."""

import csv
import io
import re
import tempfile

from fedgrav.text import listed

_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_UNPACK = "unpack it, or pipe it in with `{} FILE | fedgrav detect -`"
_PANDAS = "read it with pandas.{}, and save it with to_parquet"
_EXPORT = "export it as CSV or Parquet"
# How a file starts, what it then is, and how to convert it.
_REFUSED = {
    rb"PK\x03\x04": ("a zip archive that is no workbook", _UNPACK.format("unzip -p")),
    rb"BZh\d1AY": ("bzip2 data", _UNPACK.format("bzcat")),
    rb"\xfd7zXZ": ("xz data", _UNPACK.format("xzcat")),
    rb"\x28\xb5\x2f\xfd": ("Zstandard data", _UNPACK.format("zstdcat")),
    rb"7z\xbc\xaf": ("a 7-Zip archive", _UNPACK.format("7z e -so")),
    rb".{257}ustar[\0 ]": ("a tar archive", _UNPACK.format("tar -xOf")),
    rb"\xff\xfe|\xfe\xff": ("UTF-16, not UTF-8", "convert it with `iconv -f UTF-16 -t UTF-8`"),
    rb"\x0c\xa5[\x01\x02]\0": (
        "a file of nfcapd",
        "pipe it in with `nfdump -r FILE -o csv | fedgrav detect -`",
    ),
    rb"(Date first seen|Date flow start|Event time) +(Dur|Event)": (
        "nfdump's table for people",
        "give nfdump `-o csv` or `-o json`",
    ),
    rb"SQLite format 3\0": ("an SQLite database", "export a query with `sqlite3 -header -csv`"),
    rb"ARROW1\0": ("an Arrow or Feather file", _PANDAS.format("read_feather")),
    rb"ORC[\0-\x1f]": ("an ORC file", _PANDAS.format("read_orc")),
    rb"\x89HDF": ("an HDF5 or NetCDF file", _EXPORT),
    rb"CDF[\x01\x02\x05]": ("a NetCDF file", _EXPORT),
    rb"\x93NUMPY": ("a NumPy array", "save it as CSV with numpy.savetxt"),
    rb"MATLAB \d\.\d MAT": ("a MATLAB file", "save it as CSV with writetable"),
    rb"TDSm": ("a TDMS file", _EXPORT),
    rb"Obj\x01": ("an Avro file", _EXPORT),
    rb"\x80[\x02-\x05]": ("a Python pickle, which is not safe to load", _EXPORT),
    rb"%PDF-": ("a PDF document", "export its table as CSV"),
    rb"\xd0\xcf\x11\xe0": ("an Office file that is locked or no workbook", "save it as CSV"),
}


def check_is_readable(start: bytes) -> None:
    """Raise ValueError if a file's first bytes are those of a known format that is not read."""
    for signature, (what, advice) in _REFUSED.items():
        if re.match(signature, start, re.DOTALL):
            raise ValueError(f"this is {what}; {advice}")


def workbook_as_csv(file: io.BufferedReader) -> tuple[io.BufferedReader, str] | None:
    """The largest sheet of a workbook in a temporary file, and a note if there are others."""
    if not file.peek(4).startswith((_ZIP, _OLD_WORKBOOK)):
        return None
    if not file.seekable():
        raise ValueError("a workbook or a zip archive cannot be read from a pipe; give its name")
    import python_calamine as calamine  # most runs do without

    try:
        book = calamine.CalamineWorkbook.from_filelike(file)
    except calamine.CalamineError:
        file.seek(0)
        return None
    try:
        every = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
    except calamine.CalamineError as error:
        raise ValueError(f"the workbook cannot be read ({error})") from None
    if not (sheets := [sheet for sheet in every if sheet.height]):
        raise ValueError("it is empty")
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    text = io.TextIOWrapper(tempfile.TemporaryFile(), "utf-8", newline="")  # noqa: SIM115
    csv.writer(text).writerows(map(_as_shown, row) for row in largest.iter_rows())
    text.seek(0)
    others = [sheet.name for sheet in sheets if sheet is not largest]
    note = f"only the sheet {largest.name!r} was read, not {listed(others)}" if others else ""
    return io.BufferedReader(text.detach().detach()), note


def _as_shown(cell: object) -> object:
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
