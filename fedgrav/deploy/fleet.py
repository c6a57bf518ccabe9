"""The server's folder: its settings, its authority, and the gateways that it has enrolled."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from fedgrav.deploy import keys
from fedgrav.deploy.addresses import Address
from fedgrav.deploy.bundle import FORMAT, Bundle
from fedgrav.deploy.files import read_toml, write_private
from fedgrav.deploy.settings import TEMPLATE, Settings
from fedgrav.storage import codec

_NAME = re.compile(r"[^\W_][\w.-]{0,59}")


@codec.versioned("Enrolment")
@dataclass(frozen=True)
class Enrolment:
    """What the server knows of a gateway before it has heard from it."""

    public_key: str
    position: tuple[float, float] | None  # latitude and longitude


class Fleet:
    """All of the folder is its owner's alone. A gateway's private key is never kept in it."""

    def __init__(self, root: Path) -> None:
        self.root = root = root.absolute()
        self.config = root / "server.toml"
        self.authority, self.authority_key = root / "ca.crt", root / "ca.key"
        self.certificate, self.key = root / "server.crt", root / "server.key"
        self.gateways = root / "gateways"
        self.checkpoint, self.history = root / "checkpoint", root / "history.db"
        self.app, self.flower, self.nginx = root / "app", root / "flower", root / "nginx"
        self.apps = self.flower / "apps"  # as Flower installs them, and their tokens

    @classmethod
    def create(cls, root: Path, address: Address) -> "Fleet":
        """A new fleet, which gateways will reach at `address`."""
        fleet = cls(root)
        if fleet.config.exists():
            raise ValueError(f"{root} already holds a fleet; a new one would shut out its gateways")
        if root.exists() and any(root.iterdir()):
            raise ValueError(f"{root} is not empty; name a new folder with --state")
        fleet.gateways.mkdir(0o700, parents=True)
        root.chmod(0o700)
        authority = keys.new_authority()
        write_private(fleet.authority_key, authority.private)
        write_private(fleet.authority, authority.certificate)
        fleet.certify(address)
        write_private(fleet.config, TEMPLATE.format(address=address))
        return fleet

    @classmethod
    def open(cls, root: Path) -> "Fleet":
        """An existing fleet, to be changed or served."""
        fleet = cls(root)
        if not fleet.config.exists():
            raise ValueError(f"{root} holds no fleet; run `fedgrav fleet init`, or give --state")
        if root.stat().st_uid != os.geteuid():  # the server could not read what another wrote
            raise ValueError(f"{root} belongs to {root.owner()}; run this as that user")
        return fleet

    def settings(self) -> Settings:
        return read_toml(self.config, Settings)

    def certify(self, address: Address) -> None:
        """Give the server a new key, and a certificate for this address."""
        authority = keys.Pair(self.authority_key.read_text(), self.authority.read_text())
        server = keys.new_server_certificate(authority, address.host)
        write_private(self.key, server.private)
        write_private(self.certificate, server.certificate)

    def add(self, name: str, position: tuple[float, float] | None, bundle: Path) -> None:
        """Enrol a gateway under a new key, and write its bundle."""
        if self._record(name).exists():
            raise ValueError(f"{name} is already enrolled; to give it a new key, remove it first")
        if position and not (abs(position[0]) <= 90 and abs(position[1]) <= 180):
            raise ValueError("a position is a latitude within ±90 and a longitude within ±180")
        if bundle.exists():
            raise ValueError(f"{bundle} exists already; delete it, or name another with --bundle")
        key, server = keys.new_gateway_key(), str(self.settings().public)
        authority = self.authority.read_text()
        Bundle(FORMAT, name, server, authority, key).write(bundle)
        codec.write(self._record(name), Enrolment(keys.public_half(key), position))

    def remove(self, name: str) -> None:
        """A running server refuses the key within seconds, and forgets the gateway's summary."""
        if not self._record(name).exists():
            raise ValueError(f"no gateway is enrolled as {name}")
        self._record(name).unlink()

    def enrolled(self) -> dict[str, Enrolment]:
        """By name."""
        found = {}
        for path in sorted(self.gateways.glob("[!.]*.gateway")):
            try:
                found[path.stem] = codec.read(path, Enrolment)
            except FileNotFoundError:  # it was removed just now
                continue
        return found

    def _record(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise ValueError(
                f"{name!r:.70} cannot name a gateway: use up to 60 letters, digits, dots or dashes"
            )
        return self.gateways / f"{name}.gateway"
