"""Hosts and ports."""

import ipaddress
import re
import socket
from typing import NamedTuple

DEFAULT_PORT = 9443
_ADDRESS = re.compile(
    r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<host>[a-z0-9][a-z0-9._-]*))(?::(?P<port>\d{1,5}))?",
    re.ASCII | re.IGNORECASE,
)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """From HOST or HOST:PORT, with an IPv6 host in brackets."""
        match = _ADDRESS.fullmatch(text)
        if not match or not 0 < (port := int(match["port"] or DEFAULT_PORT)) < 1 << 16:
            raise ValueError(f"{text!r} is no address: write HOST or HOST:PORT")
        return cls(str(ipaddress.IPv6Address(match["v6"])) if match["v6"] else match["host"], port)

    @classmethod
    def spare(cls) -> "Address":
        """A port on loopback that nothing listens on."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return cls(*listener.getsockname())

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
