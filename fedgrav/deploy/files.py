"""Files that only their owner can read, and settings in TOML."""

import tomllib
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, TypeVar

from fedgrav.storage.codec import VersionError
from fedgrav.storage.files import replacing

Record = TypeVar("Record")


def write_private(path: Path, text: str) -> Path:
    """Replace the file at once."""
    with replacing(path) as file:
        file.write(text.encode())
    return path


def read_toml(path: Path, kind: type[Record], version: int | None = None) -> Record:
    """A dataclass that checks its own values, from a file with its fields for keys.

    With a `version`, the key "format" must not give another.
    """
    try:
        table: dict[str, Any] = tomllib.loads(path.read_text())
        if version and isinstance(found := table.get("format"), int) and found != version:
            raise VersionError(path, found, version)
        known = {field.name: field for field in fields(kind)}  # type: ignore[arg-type]
        for key, value in table.items():
            if key not in known:
                raise ValueError(f"{key}: there is no such key")
            wanted = known[key].type
            if type(value) not in (wanted, int if wanted is float else None):
                raise ValueError(f"{key}: it must be {'text' if wanted is str else 'a number'}")
        for key, field in known.items():
            if key not in table and field.default is MISSING:
                raise ValueError(f"{key}: it is required")
        return kind(**table)
    except VersionError:
        raise
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
