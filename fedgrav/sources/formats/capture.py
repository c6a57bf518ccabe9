"""Packets, from a pcap or pcapng file or from an interface, as flows in JSON Lines."""

import gzip
import io
import re
import select
import struct
import sys
import tempfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import suppress
from importlib.util import find_spec
from subprocess import PIPE, Popen
from typing import IO

from fedgrav.sources.formats.lines import unpacked
from fedgrav.text import counted

_PCAP = re.compile(rb"(\xd4\xc3|\x4d\x3c)\xb2\xa1|\xa1\xb2(\xc3\xd4|\x3c\x4d)")
_PCAPNG = re.compile(rb"\n\r\r\n.{4}(\x4d\x3c\x2b\x1a|\x1a\x2b\x3c\x4d)", re.DOTALL)
_PCAP_HEADER, _LONGEST_PACKET, _LONGEST_BLOCK = 24, 1 << 18, 1 << 24  # bytes, as libpcap allows
_PACKET_BLOCKS = 2, 3, 6
_WAIT, _READ_BYTES = 0.2, 1 << 16


def is_capture(start: bytes) -> bool:
    """Whether a file that starts so, perhaps gzipped, is one."""
    with suppress(zlib.error):
        start = zlib.decompressobj(31).decompress(start, 16) or start
    return bool(_PCAP.match(start) or _PCAPNG.match(start))


def capture_as_lines(file: io.BufferedReader) -> tuple[io.BufferedReader, str]:
    """Its flows in a temporary file, and a note of any damage, which nfstream never sees."""
    check_installed()
    with tempfile.NamedTemporaryFile() as sound:
        n_packets, damage = _copy_packets(unpacked(file), sound)
        sound.flush()
        if not n_packets:
            raise ValueError(f"the capture {damage or 'ends'} before its first packet")
        lines = tempfile.TemporaryFile()  # noqa: SIM115
        lines.writelines(metered(sound.name))
    if not lines.tell():
        raise ValueError("the capture holds no IP packets")
    lines.seek(0)
    note = f"the capture {damage} after {counted(n_packets, 'packet')}, and was read up to there"
    return io.BufferedReader(lines.detach()), note if damage else ""


def check_installed() -> None:
    if not find_spec("nfstream"):
        raise ValueError(
            "packets are read by nfstream; in fedgrav's clone, run `pip install '.[packets]'`"
        )


def metered(source: str) -> Generator[bytes, None, None]:
    """The flows of a file or an interface as they end: whole lines, or none after a short wait.

    Raises ValueError if nfstream fails.
    """
    command, rest = [sys.executable, "-P", "-m", f"{__package__}.meter", source], b""
    with (
        tempfile.TemporaryFile() as errors,
        Popen(command, 0, stdin=PIPE, stdout=PIPE, stderr=errors, start_new_session=True) as meter,
    ):
        assert meter.stdout is not None
        while True:
            if not select.select([meter.stdout], [], [], _WAIT)[0]:
                yield b""
            elif data := meter.stdout.read(_READ_BYTES):
                lines, end, rest = (rest + data).rpartition(b"\n")
                yield lines + end
            else:
                break
        if meter.wait():
            errors.seek(0)
            cause = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise ValueError(f"its packets cannot be read ({cause.rstrip('.')})")


def _copy_packets(stream: io.BufferedIOBase, copy: IO[bytes]) -> tuple[int, str]:
    """Copy the whole records. Gives the number of packets, and what was wrong with the next."""
    n_packets = 0
    try:
        start = _read(stream, 12)
        for record, is_packet in (_blocks if _PCAPNG.match(start) else _records)(stream, start):
            copy.write(record)
            n_packets += is_packet
    except EOFError:
        return n_packets, "is cut short"
    except (ValueError, zlib.error, gzip.BadGzipFile):
        return n_packets, "is damaged"
    return n_packets, ""


def _records(stream: io.BufferedIOBase, start: bytes) -> Iterator[tuple[bytes, bool]]:
    """Those of a pcap file, each with whether it is a packet."""
    layout = struct.Struct(">4I" if start[0] == 0xA1 else "<4I")
    yield start + _read(stream, _PCAP_HEADER - len(start)), False
    while header := _read(stream, layout.size, may_end=True):
        _, fraction, size, _ = layout.unpack(header)
        if not 0 < size <= _LONGEST_PACKET or fraction > 1e9:
            raise ValueError
        yield header + _read(stream, size), True


def _blocks(stream: io.BufferedIOBase, start: bytes) -> Iterator[tuple[bytes, bool]]:
    """Those of a pcapng file. Each begins and ends with its length."""
    order = "<"
    while start:
        if section := _PCAPNG.match(start):
            order = "<" if section[1][0] == 0x4D else ">"
        kind, size = struct.unpack_from(order + "2I", start)
        if not len(start) <= size <= _LONGEST_BLOCK or size % 4:
            raise ValueError
        block = start + _read(stream, size - len(start))
        if block[-4:] != block[4:8]:
            raise ValueError
        yield block, kind in _PACKET_BLOCKS
        start = _read(stream, len(start), may_end=True)


def _read(stream: io.BufferedIOBase, size: int, may_end: bool = False) -> bytes:
    data = stream.read(size)
    if len(data) < size and (data or not may_end):
        raise EOFError
    return data
