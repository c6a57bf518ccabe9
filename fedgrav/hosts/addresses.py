"""Which addresses are inside, and the network or domain by which a peer is known."""

import socket
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple

PRIVATE = (
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16"),
    *("127.0.0.0/8", "fc00::/7", "fe80::/10", "::1/128"),
)
_NOBODY = "0.0.0.0/8", "224.0.0.0/3", "::/128", "ff00::/8"  # unspecified, multicast and broadcast
_PEER_BYTES = {4: 3, 16: 6}  # of an address of so many: its /24 or its /48
_SUBNET_BITS = {32: 24, 128: 64}


class Place(NamedTuple):
    """`is_host` for one inside device. An outside address has the `network` that it is known by."""

    is_inside: bool
    is_host: bool
    network: str


def parse_networks(texts: tuple[str, ...]) -> tuple[IPv4Network | IPv6Network, ...]:
    """The networks, in which "private" stands for all of PRIVATE."""
    spelt = [one for text in texts for one in (PRIVATE if text == "private" else [text])]
    try:
        return tuple(ip_network(text.strip(), strict=False) for text in spelt)
    except ValueError as error:
        cause = str(error).partition(" does not")[0]
        raise ValueError(
            f'{cause} is no network; write it like 192.0.2.0/24, or say "private"'
        ) from None


@lru_cache(maxsize=1 << 14)
def place_of(address: str, inside: tuple[str, ...]) -> Place:
    """With no `inside` networks, those are the private ranges. A non-address is outside."""
    number = packed(address)
    if _is_in(number, _NOBODY):
        return Place(True, False, address)
    if _is_in(number, inside or PRIVATE):
        return Place(True, True, address)
    return Place(False, False, number[: _PEER_BYTES[len(number)]].hex() if number else address)


def is_within(address: str, network: str) -> bool:
    """Whether it is in what `covering` gave."""
    return address == network or ("/" in network and _is_in(packed(address), (network,)))


def subnet_of(address: str) -> str:
    """Its /24 or its /64. What is no address stands for itself."""
    if not (number := packed(address)):
        return address
    network = ip_network(number)
    return str(network.supernet(new_prefix=_SUBNET_BITS[network.max_prefixlen]))


def covering(addresses: Iterable[str]) -> str:
    """The one address, or the smallest network that holds them all, if that is within a /8."""
    distinct = set(addresses)
    if len(distinct) == 1:  # whatever a log holds, it must not pass for a network
        return distinct.pop().replace("/", "_")
    numbers = sorted(map(packed, distinct))
    if len(set(map(len, numbers))) != 1 or not numbers[0] or numbers[0][0] != numbers[-1][0]:
        return ""
    differing = (int.from_bytes(numbers[0]) ^ int.from_bytes(numbers[-1])).bit_length()
    return str(ip_network(numbers[0]).supernet(differing))


@lru_cache(maxsize=1 << 12)
def domain_of(name: str) -> str:
    """A server's name less its first label, unless a suffix such as com or co.uk would be left."""
    labels = name.split(".")
    is_registered = len(labels) == 3 and len(labels[1]) <= 3 and len(labels[2]) == 2
    return name if len(labels) <= 2 or is_registered else ".".join(labels[1:])


def packed(address: str) -> bytes:
    """Its 4 or 16 bytes, or none if it is no address."""
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return socket.inet_pton(family, address.partition("%")[0])
    except (OSError, ValueError):
        return b""


def _is_in(address: bytes, networks: tuple[str, ...]) -> bool:
    number = int.from_bytes(address)
    return any(low <= number <= high for low, high in _ranges(networks, len(address)))


@lru_cache(maxsize=256)
def _ranges(networks: tuple[str, ...], n_bytes: int) -> list[tuple[int, int]]:
    own = (one for one in parse_networks(networks) if len(one.netmask.packed) == n_bytes)
    return [(int(one.network_address), int(one.broadcast_address)) for one in own]
