"""Records (dataclasses and named tuples of plain data) to bytes and back, for files and messages.

The bytes are one line, "fedgrav NAME VERSION", then one zlib stream: the length of a JSON
document, the document, and the raw arrays that it points to. Decoding follows the type that the
caller expects, so the bytes cannot choose what is built. A field that the bytes lack gets its
default, so adding one with a default needs no new version.

A class that does work is not its own format: `stored_as` names the record that lists what is kept
of it.
"""

import dataclasses
import json
import math
import re
import types
import typing
import zlib
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np

from fedgrav.storage.files import replacing

Record = TypeVar("Record")
Document = dict[str, Any]  # a record as dicts, lists, scalars and arrays
Migration = Callable[[Document], Document]

_DERIVED = "derived"
# A field that can be worked out again from the others. If its classes have changed since it was
# stored, it is read as None, so they need no migration.
Derived = Annotated[Record | None, _DERIVED]

MAX_BYTES = 1 << 28  # once unpacked

_HEADING = re.compile(rb"fedgrav (\w{1,40}) (\d{1,4})\n")
_DTYPES = re.compile(r"[<|](b1|[iu][1248]|f[248])")
_SCALARS = frozenset([str, bool, int, float, types.NoneType])
_DAMAGE = zlib.error, ValueError, TypeError, LookupError, OverflowError, RecursionError


class VersionError(ValueError):
    """The data may well be sound, but is in a format that this fedgrav does not read."""

    def __init__(self, what: object, found: int, own: int) -> None:
        self.found, self.own = found, own
        maker = "a newer" if found > own else "an older"
        super().__init__(
            f"{what} is from {maker} fedgrav: it has format {found}, and this one has format {own}"
        )


class _Format(NamedTuple):
    name: str
    version: int
    migrations: Mapping[int, Migration]


@dataclasses.dataclass
class _Arrays:
    parts: list[bytes] = dataclasses.field(default_factory=list)
    size: int = 0


_FORMATS: dict[type, _Format] = {}
_RECORD_OF: dict[type, type] = {}
_CLASS_OF: dict[type, type] = {}


def versioned(
    name: str, version: int = 1, migrations: Mapping[int, Migration] | None = None
) -> Callable[[type[Record]], type[Record]]:
    """Declare the heading of a record that is encoded by itself.

    `migrations[n]` turns a document of version n into one of version n + 1. A version with no
    migration is refused. A record with no declaration is version 1, under its class's name.
    """

    def declare(kind: type[Record]) -> type[Record]:
        _FORMATS[kind] = _Format(name, version, migrations or {})
        return kind

    return declare


def stored_as(record: type) -> Callable[[type[Record]], type[Record]]:
    """Store a class as `record`, whose fields are read from it and passed to its constructor."""

    def declare(kind: type[Record]) -> type[Record]:
        _RECORD_OF[kind], _CLASS_OF[record] = record, kind
        return kind

    return declare


def encode(record: Any) -> bytes:
    """The bytes of `record`, in the present version of its format."""
    heading, *body = encode_parts(record)
    return heading + zlib.compress(b"".join(body), 1)


def encode_parts(record: Any) -> list[bytes]:
    """The heading, the document and each array. Joined, they are an encoding that is not packed."""
    arrays, (name, version, _) = _Arrays(), _format(type(record))
    document = json.dumps(_flatten(record, arrays), separators=(",", ":")).encode()
    heading = f"fedgrav {name} {version}\n".encode()
    return [heading, len(document).to_bytes(4, "little") + document, *arrays.parts]


def decode(
    data: bytes, kind: type[Record], max_bytes: int = MAX_BYTES, is_packed: bool = True
) -> Record:
    """Decode a `kind`, migrating it if need be. Raises VersionError, or ValueError for damage."""
    name, version, migrations = _format(kind)
    heading = _HEADING.match(data)
    if not heading or heading[1].decode() != name:
        raise ValueError(f"not a fedgrav {name}")
    found = int(heading[2])
    if found > version or not migrations.keys() >= set(range(found, version)):
        raise VersionError(f"this {name}", found, version)
    try:
        body = memoryview(data)[heading.end() :]
        document, arrays = _split(_unpack(body, max_bytes) if is_packed else body)
        if found < version:
            document = _with_arrays(document, arrays)
        for older in range(found, version):
            document = migrations[older](document)
        record: Record = _build(document, kind, arrays)
    except VersionError:
        raise
    except _DAMAGE as error:
        raise ValueError(f"damaged {name}: {error}") from error
    return record


def build(document: Any, kind: type[Record]) -> Record:
    """The record for part of a document. A migration may put the record in that part's place."""
    record: Record = _build(document, kind, memoryview(b""))
    return record


def write(path: Path, record: Any) -> None:
    """Replace the file at once and durably, readable by its owner alone."""
    with replacing(path) as file:
        file.write(encode(record))


def read(path: Path, kind: type[Record], max_bytes: int = MAX_BYTES) -> Record:
    """Decode a file, and name it in any error."""
    try:
        return decode(path.read_bytes(), kind, max_bytes)
    except VersionError as error:
        raise VersionError(path, error.found, error.own) from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _format(kind: type) -> _Format:
    kind = _RECORD_OF.get(kind, kind)
    return _FORMATS.get(kind) or _Format(kind.__name__, 1, {})


def _unpack(packed: memoryview, max_bytes: int) -> memoryview:
    stream = zlib.decompressobj()
    body = memoryview(stream.decompress(packed, max_bytes))
    if not stream.eof or stream.unused_data:
        raise ValueError(f"it is cut short, runs on, or unpacks to over {max_bytes} bytes")
    return body


def _split(body: memoryview) -> tuple[Any, memoryview]:
    end = 4 + int.from_bytes(body[:4], "little")
    return json.loads(bytes(body[4:end])), body[end:]


@cache
def _fields(kind: type) -> dict[str, Any]:
    kind = _RECORD_OF.get(kind, kind)
    hints = typing.get_type_hints(kind, include_extras=True)
    if dataclasses.is_dataclass(kind):
        return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}
    return hints


@cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    kind = getattr(kind, "__value__", kind)  # see through a type alias
    return typing.get_origin(kind) or kind, typing.get_args(kind)


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) or hasattr(value, "_fields")


@cache
def _layout(kind: Any) -> str:
    """The names of all the fields in a type, at any depth."""
    if _is_record(kind):
        return "".join(f"{name}({_layout(part)})" for name, part in _fields(kind).items())
    return "".join(map(_layout, typing.get_args(kind)))


@cache
def _stamps(kind: type) -> dict[str, int | None] | None:
    """A record's fields, with a checksum of the layout for those that are Derived."""
    if not _is_record(kind):
        return None
    return {name: _stamp(part) for name, part in _fields(kind).items()}


def _stamp(kind: Any) -> int | None:
    return zlib.crc32(_layout(kind).encode()) if _parts(kind)[0] is Annotated else None


def _flatten(value: Any, arrays: _Arrays) -> Any:
    own: type = type(value)
    if own in _SCALARS:
        return value
    if isinstance(value, np.ndarray):
        pointer = [value.dtype.str, value.shape, arrays.size]
        arrays.parts.append(value.tobytes())
        arrays.size += value.nbytes
        return pointer
    if (stamps := _stamps(own)) is not None:
        flat = {}
        for name, stamp in stamps.items():
            if type(item := getattr(value, name)) not in _SCALARS:
                item = _flatten(item, arrays)
            flat[name] = item if stamp is None else [stamp, item]
        return flat
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: _flatten(item, arrays) for key, item in value.items()}
        return _flatten(list(value.items()), arrays)
    if isinstance(value, tuple | list):
        return [_flatten(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _with_arrays(value: Any, arrays: memoryview) -> Any:
    """The document with each pointer replaced by its array."""
    match value:
        case [str(dtype), list(shape), int(offset)] if _DTYPES.fullmatch(dtype):
            return _build_array(arrays, dtype, shape, offset)
        case list():
            return [_with_arrays(item, arrays) for item in value]
        case dict():
            return {key: _with_arrays(item, arrays) for key, item in value.items()}
    return value


def _build(value: Any, kind: Any, arrays: memoryview) -> Any:
    if type(value) is kind:
        return value
    origin, arguments = _parts(kind)
    if origin is np.ndarray:
        return value if type(value) is origin else _build_array(arrays, *value)
    if origin in (types.UnionType, typing.Union):
        return (
            value if type(value) in arguments else _build(value, _member(value, arguments), arrays)
        )
    if origin is Annotated:
        is_current = value and value[0] == _stamp(kind)
        return _build(value[1], arguments[0], arrays) if is_current else None
    if origin in (tuple, list):
        items = _expect(value, list)
        kinds = arguments[:1] * len(items) if origin is list or ... in arguments else arguments
        return origin([_build(item, of, arrays) for item, of in zip(items, kinds, strict=True)])
    if origin is dict and arguments[0] is not str:
        pair = types.GenericAlias(tuple, arguments)
        return dict(_build(item, pair, arrays) for item in value)
    if origin is dict:
        return {k: _build(v, arguments[1], arrays) for k, v in _expect(value, dict).items()}
    if origin in _SCALARS:
        return _expect(float(value) if origin is float and type(value) is int else value, origin)
    made = _CLASS_OF.get(origin, origin)
    if type(value) is made:
        return value
    fields, given = _fields(origin), {}
    for name, item in _expect(value, dict).items():
        if of := fields.get(name):
            given[name] = item if type(item) is of else _build(item, of, arrays)
    return made(**given)


def _member(value: Any, kinds: tuple[Any, ...]) -> Any:
    """Of a union's records, the one that shares the most fields with `value`; or else its first."""
    records = list(filter(_is_record, kinds)) if isinstance(value, dict) else []
    return max(records, key=lambda kind: len(_fields(kind).keys() & value), default=kinds[0])


def _build_array(arrays: memoryview, dtype: str, shape: list[int], offset: int) -> np.ndarray:
    if not _DTYPES.fullmatch(dtype) or any(_expect(size, int) < 0 for size in shape):
        raise ValueError("an array has an unknown type or shape")
    return np.frombuffer(arrays, dtype, math.prod(shape), offset).reshape(shape).copy()


def _expect(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"{type(value).__name__} where {kind.__name__} belongs")
    return value
