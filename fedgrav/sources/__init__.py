"""Files, logs and pipes to batches of readings. Start from `open_source` or `read_gateways`."""

from fedgrav.sources.batch import Batch, Unread, concatenate
from fedgrav.sources.flows import ACTIVITY, SourceActivity
from fedgrav.sources.gateways import Gateways, read_gateways
from fedgrav.sources.problems import Problems
from fedgrav.sources.records import flatten, parse_record
from fedgrav.sources.roles import Overrides, Roles
from fedgrav.sources.source import Source, open_source
from fedgrav.sources.text import NORMAL

__all__ = [
    "ACTIVITY",
    "NORMAL",
    "Batch",
    "Gateways",
    "Overrides",
    "Problems",
    "Roles",
    "Source",
    "SourceActivity",
    "Unread",
    "concatenate",
    "flatten",
    "open_source",
    "parse_record",
    "read_gateways",
]
