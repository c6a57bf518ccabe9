"""Delivers the stored events to one output, in order and at least once."""

import json
import threading
from collections.abc import Iterator

from fedgrav.gateway.health import Health, log
from fedgrav.gateway.inputs.inbox import Inbox, Undeliverable
from fedgrav.gateway.outputs import Output, Rejected, RetryLater
from fedgrav.gateway.view import Json, View
from fedgrav.pipeline.incidents import SEVERITIES

FIRST_RETRY, LONGEST_RETRY = 0.5, 60.0  # seconds
LONGEST_WAIT = 3_600.0  # that a receiver can ask for
SUSPECT_AFTER = 8  # failures in a row, after which the event is suspected rather than the receiver
PAGE = 100  # events read at a time


class Delivery:
    """`sent[output.name]` is the number of the last event dealt with, which the engine stores."""

    def __init__(
        self,
        output: Output,
        site: str,
        sent: dict[str, int],
        view: View,
        inbox: Inbox,
        health: Health,
    ) -> None:
        self.has_news = threading.Event()
        self._output, self._site, self._sent, self._view = output, site, sent, view
        self._inbox, self._health, self._part = inbox, health, f"{output.name} output"

    def run(self) -> None:
        """Until the gateway stops."""
        while not self._inbox.stopping.is_set():
            self.has_news.clear()
            for event in self._events_after(self._sent[self._output.name]):
                if self._is_wanted(event):
                    self._deliver(event)
                self._sent[self._output.name] = event["event"]
            self.has_news.wait(1)

    def _deliver(self, event: Json) -> None:
        """Return once the event is delivered or set aside. Raises InterruptedError at a stop."""
        pause, n_failures, takes_others = FIRST_RETRY, 0, False
        while not self._inbox.stopping.is_set():
            try:
                self._output.send(dict(event))
            except RetryLater as error:
                self._health.report(self._part, f"{error}; incidents wait on disk")
                self._inbox.stopping.wait(min(max(error.seconds, pause), LONGEST_WAIT))
                takes_others = False
            except OSError as error:
                if takes_others:
                    return self._set_aside(event, f"{error}, though it takes other events")
                self._health.report(self._part, f"{error}; incidents wait on disk")
                self._inbox.stopping.wait(pause)
                n_failures += 1
                takes_others = n_failures >= SUSPECT_AFTER and self._try_another(event)
            except Rejected as error:
                return self._set_aside(event, str(error))
            except Exception as error:
                log.exception("%s: event %d could not be sent", self._part, event["event"])
                return self._set_aside(event, f"it fails with {type(error).__name__}")
            else:
                return self._health.clear(self._part)
            pause = min(2 * pause, LONGEST_RETRY)
        raise InterruptedError

    def _try_another(self, stuck: Json) -> bool:
        """Whether the receiver takes the next event of another device. It is sent again in turn."""
        for event in self._events_after(stuck["event"]):
            if event["device"] != stuck["device"] and self._is_wanted(event):
                try:
                    self._output.send(event)
                except Exception:
                    return False
                return True
        return False

    def _set_aside(self, event: Json, cause: str) -> None:
        self._health.report(self._part, f"{cause}; event {event['event']} is set aside")
        self._inbox.ask(Undeliverable(self._part, cause, json.dumps(event)))

    def _is_wanted(self, event: Json) -> bool:
        return SEVERITIES.index(event["severity"]) >= SEVERITIES.index(self._output.min_severity)

    def _events_after(self, number: int) -> Iterator[Json]:
        while page := self._view.events(number, PAGE):
            yield from ({"site": self._site, **json.loads(body)} for _, body in page)
            number = page[-1][0]
