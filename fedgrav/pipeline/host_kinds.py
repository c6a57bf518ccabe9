"""Hosts in the fleet. Like hosts share a detector, which federates as any device's does."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fedgrav.detection.creation import new_detector
from fedgrav.detection.fleet import moments_of, views_that_fit
from fedgrav.detection.online import OnlineDetector
from fedgrav.features.encoding import Table
from fedgrav.features.labels import UNKNOWN
from fedgrav.features.profile import Columns, Profile
from fedgrav.federation.messages.moments import Moments
from fedgrav.hosts.host import Host
from fedgrav.hosts.readings import READINGS
from fedgrav.hosts.traffic import PROBERS
from fedgrav.numerics.compiled import Array
from fedgrav.numerics.levels import MIN_ROWS, alarm_level
from fedgrav.pipeline import records
from fedgrav.pipeline.attacks import elected
from fedgrav.pipeline.monitor import Context
from fedgrav.pipeline.rows import Sample
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import RECURRENCES

COLUMNS = Columns.of(READINGS)
PROFILE = Profile(COLUMNS)
MOST_KINDS = 16


@stored_as(records.HostKindsRecord)
@dataclass
class HostKinds:
    """A detector for each kind, and the `moments` of its first host. Only a fleet needs them."""

    detectors: list[OnlineDetector] = field(default_factory=list)
    moments: list[Moments] = field(default_factory=list)

    def learn(self, hosts: Iterable[Host], context: Context) -> None:
        """Give the new readings of each host that has learnt its own baseline to its kind."""
        new: dict[int, list[Array]] = defaultdict(list)
        for host in hosts:
            own = host.readings
            if host.is_mature and own.count >= MIN_ROWS and host.address != PROBERS:
                if own.kind is None and own.count > own.n_shared:
                    own.kind = self._kind_of(own.since(0), context)
                if own.kind is not None:
                    new[own.kind].append(own.since(own.n_shared))
                own.n_shared = own.count
        for kind, parts in new.items():
            if len(rows := np.concatenate(parts)):
                rows = np.random.default_rng(len(rows)).permutation(rows)
                watching = self.detectors[kind].watch(
                    _table(rows), context.settings.false_alarm_rate
                )
                deque(watching, 0)

    def _kind_of(self, rows: Array, context: Context) -> int | None:
        moments = moments_of(_table(rows).encode())
        if (kind := moments.nearest(self.moments)) is None and len(self.moments) < MOST_KINDS:
            kind = len(self.moments)
            self.moments.append(moments)
            self.detectors.append(new_detector(PROFILE, context.settings.seed))
        return kind


def waiting_hosts(hosts: Iterable[Host]) -> Counter[Profile]:
    """How many are still learning, and could use the fleet's kinds."""
    return +Counter({PROFILE: sum(not host.is_mature for host in hosts)})


def is_unlike_its_kind(context: Context, host: Host, reading: tuple[float, ...]) -> bool:
    """Whether the host has been like some of the fleet's kinds, none of which has this reading."""
    if not (views := context.member.views(PROFILE)) or host.readings.count <= RECURRENCES:
        return False
    vectors = _table(np.r_[host.readings.since(0), [reading]]).encode()
    fitting = views_that_fit(views, vectors[:-1])
    alarm = alarm_level(context.settings.false_alarm_rate)
    return bool(fitting) and all(view.surprise(vectors[-1:]).item() > alarm for view in fitting)


def labelled_rows(
    samples: Sequence[Sample], others: Sequence[Columns]
) -> list[tuple[Columns, Array]]:
    """An incident's rows, encoded for the hosts' classifier and for those of `others`."""
    rows = Sample.join(samples)
    return [(one, rows.table(one).encode()) for one in (COLUMNS, *others) if len(rows)]


def attack_name(
    samples: Sequence[Sample], others: Sequence[Columns], context: Context
) -> str | None:
    """The first name that those classifiers give the rows, or "unknown"; None if there are none."""
    member, name = context.member, None
    for columns, rows in labelled_rows(samples, others) if member.classifier_version else ():
        if name in (None, UNKNOWN) and (predictor := member.predictor(columns)):
            names = predictor.name(rows, context.settings.false_alarm_rate, is_alarm=True)[0]
            name = elected(Counter(names.tolist()))
    return name


def _table(rows: Array) -> Table:
    return Sample(READINGS, rows.astype(float)).table(COLUMNS)
