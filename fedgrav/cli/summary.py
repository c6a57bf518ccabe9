"""`fedgrav summary`: what a gateway sends to the server."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from click import command

from fedgrav.cli import options

SHOWN_NUMBERS = 4


@command()
@options.state(required=True)
@options.as_json
def summary(state: Path, as_json: bool) -> None:
    """Show what a gateway last sent to the server.

    That is all that leaves it. Long lists of numbers are cut short, except with --json.

    Example: fedgrav summary --state /var/lib/fedgrav
    """
    from fedgrav.federation.messages.summary import Summary
    from fedgrav.gateway.store.folder import Folder
    from fedgrav.gateway.store.spool import latest_summary
    from fedgrav.storage import codec

    if not (data := latest_summary(Folder(state).spool)):
        raise ValueError(f"{state} holds no summary: its gateway has not answered a server yet")
    fields = asdict(codec.decode(data, Summary))
    if as_json:
        print(json.dumps(fields, default=lambda array: array.tolist()))
    else:
        print(f"{len(data):,} bytes", *_lines(fields, ""), sep="\n")


def _lines(fields: dict[str, Any], indent: str) -> Iterator[str]:
    from fedgrav.text import printable

    for name, value in fields.items():
        start = f"{indent}{printable(name)}:"
        if isinstance(value, tuple) and value and isinstance(value[0], dict):
            value = {str(number): item for number, item in enumerate(value, 1)}
        if isinstance(value, dict):
            yield start
            yield from _lines(value, indent + "  ")
        elif hasattr(value, "shape"):
            numbers = ", ".join(f"{x:.4g}" for x in value.flat[:SHOWN_NUMBERS].tolist())
            more = ", ..." if value.size > SHOWN_NUMBERS else ""
            yield f"{start} {' x '.join(map(str, value.shape))} numbers: {numbers}{more}"
        else:
            yield f"{start} {value!r}"
