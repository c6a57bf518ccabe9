"""Hosts and ports."""

import ipaddress
import re
import socket
from typing import NamedTuple

DEFAULT_PORT = 9443
_ADDRESS = re.compile(
    r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<host>(?!\d+(?::|$))[a-z0-9][a-z0-9._-]*))"  # no bare number
    r"(?::(?P<port>\d{1,5}))?",
    re.ASCII | re.IGNORECASE,
)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, usual_port: int = DEFAULT_PORT) -> "Address":
        """From HOST or HOST:PORT, with an IPv6 host in brackets."""
        match = _ADDRESS.fullmatch(text)
        if not match or not 0 < (port := int(match["port"] or usual_port)) < 1 << 16:
            raise ValueError(f"{text!r} is no address: write HOST or HOST:PORT")
        return cls(str(ipaddress.IPv6Address(match["v6"])) if match["v6"] else match["host"], port)

    @classmethod
    def spare(cls) -> "Address":
        """A port on loopback that nothing listens on."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return cls(*listener.getsockname())

    def listen(self, setting: str) -> socket.socket:
        """Raises ValueError if it cannot, and points to the `setting` that chose the address."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server(self, family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise ValueError(f"cannot listen on {self}: {cause}; change {setting}") from None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
