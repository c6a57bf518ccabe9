"""Files, logs, pipes and messages to batches of readings.

Start from `open_source` or `read_gateways`, or write a `Source` of your own.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedgrav.sources.batch import Batch, Source, concatenate
from fedgrav.sources.schema.overrides import Overrides
from fedgrav.sources.schema.roles import Roles

if TYPE_CHECKING:
    from fedgrav.sources.files import FileSource, open_source
    from fedgrav.sources.gateways import Gateways, read_gateways
    from fedgrav.sources.joined import JoinedSource, open_sources

__all__ = [
    "Batch",
    "FileSource",
    "Gateways",
    "JoinedSource",
    "Overrides",
    "Roles",
    "Source",
    "concatenate",
    "open_source",
    "open_sources",
    "read_gateways",
]

# These need Arrow, which takes memory that a gateway with no files does without.
_LAZY = {
    "FileSource": "files",
    "open_source": "files",
    "JoinedSource": "joined",
    "open_sources": "joined",
    "Gateways": "gateways",
    "read_gateways": "gateways",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
