from itertools import count

import pytest

from fedgrav.pipeline import Pipeline, Settings
from fedgrav.sources import concatenate, open_source
from tests.hosts.traffic import MONDAY


@pytest.fixture
def batch_of(tmp_path):
    """The flows of a `Log`, as they are read from its file."""
    numbers = count()
    return lambda log: concatenate(list(open_source(log.write(tmp_path / f"{next(numbers)}.log"))))


class Watch:
    """A pipeline that is fed a batch a stretch at a time."""

    def __init__(self, batch, **settings):
        self.batch, self.n_fed, self.events = batch, 0, []
        self.pipeline = Pipeline(Settings(flows=True, **settings))

    def until(self, time=float("inf")):
        """The incidents that open up to then, as they stand."""
        end = self.n_fed + int((self.batch.times[self.n_fed :] < MONDAY + time).sum())
        events = self.pipeline.feed(self.batch.take(slice(self.n_fed, end))).events
        self.n_fed, self.events = end, self.events + events
        assert not self.pipeline.refused
        return [self.pipeline.log.find(one.id) for change, one in events if change == "opened"]


@pytest.fixture
def watch(batch_of):
    return lambda log, **settings: Watch(batch_of(log), **settings)
