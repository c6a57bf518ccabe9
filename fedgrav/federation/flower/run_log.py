"""A run's log, in the form that Flower's own strategies give it."""

import logging
from collections.abc import Mapping

from flwr.app import MetricRecord
from flwr.common import log
from flwr.serverapp.strategy import Result

from fedgrav.federation.flower.transport import Replies
from fedgrav.text import printable

Metrics = Mapping[str, float]


class RunLog:
    """An exchange of summaries is logged as Flower's training."""

    def __init__(self, seed: int) -> None:
        self._result = Result()
        say(f"Starting fedgrav with seed {seed}")

    def round_began(self, number: int, n_rounds: int, n_sampled: int, n_nodes: int) -> None:
        say("")
        say(f"[ROUND {number}/{n_rounds}]")
        say(f"configure_train: Sampled {n_sampled} nodes (out of {n_nodes})")

    def trained(self, number: int, replies: Replies, metrics: Metrics) -> None:
        _count("aggregate_train", replies)
        _note(self._result.train_metrics_clientapp, number, "Aggregated MetricRecord", metrics)

    def evaluated(self, number: int, replies: Replies, metrics: Metrics, central: Metrics) -> None:
        """`central` is what the server has measured itself."""
        _count("aggregate_evaluate", replies)
        _note(self._result.evaluate_metrics_clientapp, number, "Aggregated MetricRecord", metrics)
        _note(self._result.evaluate_metrics_serverapp, number, "Global evaluation", central)

    def ended(self) -> None:
        say("")
        say("Final results:")
        for line in str(self._result).splitlines()[2:]:  # the model is no ArrayRecord
            say(f"\t{line}")


def say(line: str, level: int = logging.INFO) -> None:
    log(level, "%s", line)


def _count(step: str, replies: Replies) -> None:
    n_results = len(replies.payloads.keys() - replies.failures.keys())
    say(f"{step}: Received {n_results} results and {len(replies.failures)} failures")
    for name, cause in replies.failures.items():
        say(f"\t> {printable(f'{name} failed: {cause}')}", logging.WARNING)


def _note(records: dict[int, MetricRecord], number: int, title: str, metrics: Metrics) -> None:
    if metrics:
        records[number] = MetricRecord({name: round(value, 5) for name, value in metrics.items()})
        say(f"\t└──> {title}: {records[number]}")
