"""What nfdump puts around its records: an array in JSON, and a summary in CSV."""

import io
import re
import tempfile

from fedgrav.sources.formats.json_records import Record
from fedgrav.sources.limits import MAX_LINE_LENGTH

_ARRAY = re.compile(rb'\[\s*\{\s*("cnt" *: *\d+,\s*)?"type" *: *"(FLOW|EVENT)",')
_SUMMARY = re.compile(r"^Summary\nflows,bytes,packets,.*\n.*\n", re.MULTILINE)
_ADDRESSES = {f"{end}{version}_addr": f"{end}_addr" for end in ("src", "dst") for version in "46"}


def is_array(start: bytes) -> bool:
    return bool(_ARRAY.match(start))


def array_as_lines(file: io.BufferedReader) -> tuple[io.BufferedReader, str]:
    """Its records in a temporary file, one on each line."""
    lines = tempfile.TemporaryFile()  # noqa: SIM115
    while line := file.readline(MAX_LINE_LENGTH):
        lines.write(b"}\n" if line.startswith(b"}") else line.strip(b"[]\t\r\n"))
    lines.seek(0)
    return io.BufferedReader(lines.detach()), ""


def with_one_address(record: Record) -> Record:
    """It has keys for IPv4's addresses, and others for IPv6's."""
    if "src4_addr" not in record and "src6_addr" not in record:
        return record
    return {_ADDRESSES.get(key, key): value for key, value in record.items()}


def without_summary(text: str) -> str:
    return _SUMMARY.sub("\n\n\n", text) if "Summary\nflows," in text else text
