"""The one file that lets a gateway join its fleet."""

import ssl
from base64 import b64encode
from dataclasses import asdict, dataclass
from pathlib import Path

import tomli_w

from fedgrav.deploy.addresses import Address
from fedgrav.deploy.files import read_toml, write_private
from fedgrav.deploy.keys import public_half
from fedgrav.storage.codec import VersionError

FORMAT = 1
KEY_HEADER = "flwr-public-key"  # a SuperNode sends it with each request
CHECK_ROUTE = "/fedgrav/enrolled"  # answers a request with an enrolled key, and does no more


@dataclass(frozen=True, repr=False)
class Bundle:
    """Whoever holds it can speak as the gateway."""

    format: int
    name: str
    server: str
    authority: str
    private_key: str

    def __post_init__(self) -> None:
        Address.parse(self.server)
        try:
            self.trust()
            public_half(self.private_key)
        except (ssl.SSLError, ValueError):
            raise ValueError("its certificate or its key is damaged") from None

    @property
    def public_key(self) -> str:
        return public_half(self.private_key)

    def trust(self) -> ssl.SSLContext:
        """It trusts the fleet's own authority, and no other."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=self.authority)
        return context

    def write(self, path: Path) -> None:
        write_private(path, tomli_w.dumps(asdict(self), multiline_strings=True))

    @classmethod
    def read(cls, path: Path) -> "Bundle":
        try:
            return read_toml(path, cls, FORMAT)
        except VersionError:
            raise
        except ValueError as error:
            raise ValueError(f"{error}; give the file that `fedgrav fleet add` wrote") from None


def key_header(public_key: str) -> str:
    """The value of KEY_HEADER."""
    return b64encode(public_key.encode()).decode()
