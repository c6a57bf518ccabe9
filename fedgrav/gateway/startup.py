"""What must be settled before a gateway's libraries load."""

import os
import sys
import tomllib
from importlib import import_module
from pathlib import Path
from typing import Any


def gather(file: Path | None, given: dict[str, Any]) -> dict[str, Any]:
    """The options of a TOML file, under those `given` by dotted key, all still unchecked."""
    try:
        options = tomllib.loads(file.read_text()) if file else {}
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None
    for key, value in given.items():
        section, _, name = key.rpartition(".")
        is_given = bool(value) or value == 0
        table = options.setdefault(section, {}) if is_given and section else options
        if is_given and isinstance(table, dict):
            table[name] = value
    return options


def prepare(reads_files: bool) -> None:
    """Keep the process small."""
    if reads_files:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps what is freed
    elif "pyarrow" not in sys.modules:
        # Only files need Arrow, but pandas loads its 30 MB unless it is hidden meanwhile.
        sys.modules["pyarrow"] = None  # type: ignore[assignment]
        import_module("pandas")
        del sys.modules["pyarrow"]
