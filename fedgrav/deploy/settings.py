"""The server's settings."""

from dataclasses import dataclass

from fedgrav.deploy.addresses import Address

METRICS_PORT = 9465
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
    metrics: str = f"127.0.0.1:{METRICS_PORT}"

    def __post_init__(self) -> None:
        given = {
            "address": self.address,
            "listen": self.listen or self.address,
            "metrics": self.metrics,
        }
        for key, text in given.items():
            try:
                Address.parse(text)
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
        shortest, longest = ROUND_RANGE
        if not shortest <= self.round_seconds <= longest:
            raise ValueError(f"round_seconds: it must be from {shortest} to {longest}")
        if not 0 <= self.quorum <= 1:
            raise ValueError("quorum: it must be a share from 0 to 1")

    @property
    def public(self) -> Address:
        return Address.parse(self.address)

    @property
    def listen_address(self) -> Address:
        """Where nginx listens."""
        everywhere = "[::]" if ":" in self.public.host else "0.0.0.0"
        return Address.parse(self.listen or everywhere, self.public.port)

    @property
    def metrics_address(self) -> Address | None:
        return None if self.metrics == "none" else Address.parse(self.metrics, METRICS_PORT)

    @property
    def overdue_seconds(self) -> float:
        """A server that has ended no round for this long is stuck, or stopped."""
        return 3 * self.round_seconds + 120
