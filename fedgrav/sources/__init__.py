"""Files, logs and pipes to batches of readings. Start from `open_source` or `read_gateways`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedgrav.sources.batch import Batch as Batch
from fedgrav.sources.batch import concatenate as concatenate

if TYPE_CHECKING:
    from fedgrav.sources.gateways import Gateways as Gateways
    from fedgrav.sources.gateways import read_gateways as read_gateways
    from fedgrav.sources.roles import Overrides as Overrides
    from fedgrav.sources.roles import Roles as Roles
    from fedgrav.sources.source import Source as Source
    from fedgrav.sources.source import open_source as open_source

# These take Arrow, which a gateway that reads no files does without.
_HOMES = {
    "Gateways": "gateways",
    "read_gateways": "gateways",
    "Overrides": "roles",
    "Roles": "roles",
    "Source": "source",
    "open_source": "source",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
