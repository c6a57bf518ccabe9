"""The server's settings."""

from dataclasses import dataclass

from fedgrav.deploy.addresses import Address

NONE = "none"
ROUND_RANGE = 5, 86_400
RUN_SECONDS = 86_400  # Flower frees what it has gathered only when a run, or its process, ends

TEMPLATE = """\
# The settings of `fedgrav server`, which reads them when it starts.

# How gateways reach this server. It goes into the certificate and into each new bundle.
address = "{address}"

# Where nginx listens for them. The default is every IPv4 interface, at the port above.
# listen = "[::]:9443"

# Seconds from one round to the next. Gateways have four fifths of that time to answer.
# round_seconds = 300

# The model moves on only if this share of the gateways heard in the last ten rounds answers.
# quorum = 0.5

# Where Prometheus finds /metrics, or "none".
# metrics = "127.0.0.1:9465"
"""


@dataclass(frozen=True)
class Settings:
    """TEMPLATE explains each."""

    address: str
    listen: str = ""
    round_seconds: float = 300.0
    quorum: float = 0.5
    metrics: str = "127.0.0.1:9465"

    def __post_init__(self) -> None:
        for key in "address", "listen", "metrics":
            try:
                Address.parse(getattr(self, key) or self.address)
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
        shortest, longest = ROUND_RANGE
        if not shortest <= self.round_seconds <= longest:
            raise ValueError(f"round_seconds: it must be from {shortest} to {longest}")
        if not 0 <= self.quorum <= 1:
            raise ValueError("quorum: it must be a share from 0 to 1")

    @property
    def front(self) -> Address:
        """Where nginx listens."""
        public = Address.parse(self.address)
        everywhere = public._replace(host="::" if ":" in public.host else "0.0.0.0")
        return Address.parse(self.listen) if self.listen else everywhere

    @property
    def overdue_seconds(self) -> float:
        """A server that has ended no round for this long is stuck, or stopped."""
        return 3 * self.round_seconds + 120
