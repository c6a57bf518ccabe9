"""Synthetic classes, and a fleet whose every message and state goes through the wire format."""

import numpy as np

from fedgrav.classifier.predictor import Predictor
from fedgrav.features.profile import Columns
from fedgrav.federation.client.labelled import LabelledRows
from fedgrav.federation.server.classifier import ClassifierState, advance
from fedgrav.storage import codec

WIDTH = 6
CLASSES = "normal", "flood", "scan", "spoof"


def columns(width=WIDTH):
    return Columns.of(map(str, range(width)))


def draw(seed=0, gap=6.0, **sizes):
    """Vectors and labels. Each attack lies `gap` deviations from normal, in a column of its own."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(list(sizes), list(sizes.values())))
    vectors = rng.normal(size=(len(labels), WIDTH))
    for column, name in enumerate(CLASSES[1:]):
        vectors[labels == name, column] += gap
    return vectors, labels


def gateway(seed=0, gap=6.0, **sizes):
    site = LabelledRows.empty(columns())
    if sizes:
        site.add(*draw(seed, gap, **sizes))
    return site


def through_wire(record):
    return codec.decode(codec.encode(record), type(record))


class Fleet:
    def __init__(self, *sites):
        self.sites = {f"gw{n}": site for n, site in enumerate(sites)}
        self.state = ClassifierState(sites[0].state.columns)
        self.offer, self.latest = None, {}

    def run(self, rounds, absent=(), tamper=lambda name, summary: summary):
        for _ in range(rounds):
            for name in self.sites.keys() - set(absent):
                self.latest[name] = through_wire(tamper(name, self.sites[name].answer(self.offer)))
            self.state = advance(through_wire(self.state), self.latest)
            self.offer = self.state.offer
        return self

    def name(self, vectors, false_alarm_rate=0.001):
        return Predictor(self.offer.published).name(vectors, false_alarm_rate)

    def recall(self, name, gap=6.0):
        return np.mean(self.name(draw(99, gap, **{name: 500})[0]).names == name)
