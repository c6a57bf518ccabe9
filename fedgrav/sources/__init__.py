"""Files, logs, pipes and messages to batches of readings.

Start from `open_source` or `read_gateways`, or write a `Source` of your own.
"""

from fedgrav.sources.batch import Batch, Source, concatenate
from fedgrav.sources.files import FileSource, open_source
from fedgrav.sources.gateways import Gateways, read_gateways
from fedgrav.sources.schema.overrides import Overrides
from fedgrav.sources.schema.roles import Roles

__all__ = [
    "Batch",
    "FileSource",
    "Gateways",
    "Overrides",
    "Roles",
    "Source",
    "concatenate",
    "open_source",
    "read_gateways",
]
