"""An incident's bands, as the database keeps them for the dashboard."""

from dataclasses import dataclass

from fedgrav.pipeline.incidents import Band
from fedgrav.storage import codec


@codec.versioned("Bands", 2)
@dataclass(frozen=True)
class _Bands:
    bands: tuple[Band, ...]


def encode_bands(bands: tuple[Band, ...]) -> bytes:
    return codec.encode(_Bands(bands))


def decode_bands(data: bytes) -> tuple[Band, ...]:
    return codec.decode(data, _Bands).bands
