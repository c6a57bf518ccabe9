"""Dataclasses and named tuples to bytes and back, for messages and for files.

The bytes are one line, "fedgrav KIND VERSION", then one zlib stream: the length of a JSON
document, the document, and the raw arrays that it points to. Decoding follows the type that the
caller expects, so the bytes cannot choose what is built.
"""

import dataclasses
import json
import math
import os
import re
import tempfile
import types
import typing
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

Record = TypeVar("Record")

MAX_BYTES = 1 << 28  # once unpacked
_HEADING = re.compile(rb"fedgrav (\w{1,40}) (\d{1,4})\n")
_DTYPES = re.compile(r"[<|](b1|[iu][1248]|f[248])")


def encode(record: Any) -> bytes:
    """Encode `record`, under its class's name and its `FORMAT`, which is 1 unless it says so."""
    arrays = bytearray()
    document = json.dumps(_flatten(record, arrays), separators=(",", ":")).encode()
    body = zlib.compress(len(document).to_bytes(4, "little") + document + arrays, 1)
    return f"fedgrav {type(record).__name__} {_format(type(record))}\n".encode() + body


def decode(data: bytes, kind: type[Record], max_bytes: int = MAX_BYTES) -> Record:
    """Decode a `kind`, or raise ValueError and say what is wrong with the bytes."""
    name = kind.__name__
    heading = _HEADING.match(data)
    if not heading or heading[1].decode() != name:
        raise ValueError(f"not a fedgrav {name}")
    if int(heading[2]) != _format(kind):
        raise ValueError(
            f"{name} has format {int(heading[2])}, and this fedgrav reads format {_format(kind)}"
        )
    try:
        stream = zlib.decompressobj()
        body = memoryview(stream.decompress(data[heading.end() :], max_bytes))
        if not stream.eof or stream.unused_data:
            raise ValueError(f"it is cut short, runs on, or unpacks to over {max_bytes} bytes")
        end = 4 + int.from_bytes(body[:4], "little")
        record: Record = _build(json.loads(bytes(body[4:end])), kind, body[end:])
    except (zlib.error, ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ValueError(f"damaged {name}: {error}") from error
    return record


def write(path: Path, record: Any) -> None:
    """Replace the file at once and durably, readable by its owner alone."""
    with replacing(path) as file:
        file.write(encode(record))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A private file that takes the place of `path` once it is whole and on the disk."""
    try:
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def read(path: Path, kind: type[Record], max_bytes: int = MAX_BYTES) -> Record:
    """Decode a file, and name it if it is damaged."""
    try:
        return decode(path.read_bytes(), kind, max_bytes)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _format(kind: type) -> int:
    return getattr(kind, "FORMAT", 1)


@cache
def _fields(kind: type) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    if dataclasses.is_dataclass(kind):
        return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}
    return hints


@cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    kind = getattr(kind, "__value__", kind)  # see through a type alias
    return typing.get_origin(kind) or kind, typing.get_args(kind)


def _flatten(value: Any, arrays: bytearray) -> Any:
    if isinstance(value, np.ndarray):
        pointer = [value.dtype.str, value.shape, len(arrays)]
        arrays += value.tobytes()
        return pointer
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        kind: type = type(value)
        return {name: _flatten(getattr(value, name), arrays) for name in _fields(kind)}
    if isinstance(value, dict):
        return {key: _flatten(item, arrays) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_flatten(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _build(value: Any, kind: Any, arrays: memoryview) -> Any:
    origin, arguments = _parts(kind)
    if origin in (types.UnionType, typing.Union):
        if type(value) in arguments:
            return value
        return _build(value, arguments[0], arrays)
    if origin is np.ndarray:
        return _build_array(arrays, *value)
    if origin in (tuple, list):
        items = _expect(value, list)
        kinds = arguments[:1] * len(items) if origin is list or ... in arguments else arguments
        return origin(_build(*pair, arrays) for pair in zip(items, kinds, strict=True))
    if origin is dict:
        return {k: _build(v, arguments[1], arrays) for k, v in _expect(value, dict).items()}
    if origin in (str, bool, int, float):
        return _expect(float(value) if origin is float and type(value) is int else value, origin)
    return origin(**{name: _build(value[name], k, arrays) for name, k in _fields(origin).items()})


def _build_array(arrays: memoryview, dtype: str, shape: list[int], offset: int) -> np.ndarray:
    if not _DTYPES.fullmatch(dtype) or any(_expect(size, int) < 0 for size in shape):
        raise ValueError("an array has an unknown type or shape")
    return np.frombuffer(arrays, dtype, math.prod(shape), offset).reshape(shape).copy()


def _expect(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"{type(value).__name__} where {kind.__name__} belongs")
    return value
