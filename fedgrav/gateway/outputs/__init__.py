"""What leaves a gateway: the events of incidents, and metrics. Implement `Output` to add one."""

from typing import Any, Protocol


class Output(Protocol):
    """A receiver of events. Each has a thread of its own, so a slow one delays no other.

    `name` identifies it in `fedgrav status`, and keeps its place in the queue across restarts.
    It gets the events of incidents of `min_severity` or worse: "notice", "low", "medium", "high".
    """

    name: str
    min_severity: str

    def send(self, event: dict[str, Any]) -> None:
        """Deliver one event, which is a JSON object. They come in order, and at least once.

        Raise OSError or `RetryLater` to be given the event again. `Rejected`, or any other
        exception, sets the event aside, and the next one follows.
        """


class Rejected(Exception):
    """The receiver will never take this event."""


class RetryLater(OSError):
    """The receiver has asked not to be called for some `seconds`."""

    def __init__(self, cause: str, seconds: float) -> None:
        super().__init__(cause)
        self.seconds = seconds
