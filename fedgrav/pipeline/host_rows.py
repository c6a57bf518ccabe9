"""One batch of flows on its way through the hosts, in step with the detector of single flows."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from fedgrav.features.profile import Columns
from fedgrav.hosts.addresses import place_of
from fedgrav.hosts.contacts import Flow
from fedgrav.hosts.episodes import Episode
from fedgrav.hosts.host import Host, Setting
from fedgrav.hosts.readings import READINGS
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.cusum import verdict_cuts
from fedgrav.pipeline.host_kinds import attack_name, is_unlike_its_kind
from fedgrav.pipeline.incidents import Incident, IncidentKey
from fedgrav.pipeline.monitor import Context
from fedgrav.pipeline.network import EPISODE, OWNER, Network, score_of
from fedgrav.pipeline.rows import BatchView


class HostRows:
    """The hosts take the rows in order, as far as `judge` is asked, and the rest in `finish`.

    Rows that are not `is_normal` are passed over in a history. `columns` are those of the detector
    of single flows, whose classifier may know an attack that the hosts' does not.
    """

    def __init__(
        self,
        network: Network,
        view: BatchView,
        context: Context,
        is_normal: Array | None = None,
    ) -> None:
        self._network, self._view, self._context = network, view, context
        settings, site, is_teaching = context.settings, network.site, is_normal is not None
        if network.is_teaching and not is_teaching and len(view.lines):
            network.finish_history()
        network.is_teaching, network.heard = network.is_teaching or is_teaching, view.now
        site.most_hosts, self._is_normal = settings.max_devices, is_normal
        asking = partial(is_unlike_its_kind, context)
        self._setting = Setting(settings.learning, is_teaching, asking)
        self._flows = _flows_of(view, site.clock.now + site.clock.offset)
        self._alerts = sorted(view.batch.alerts, key=lambda alert: -alert.line)
        self._n_done, self._columns = 0, list[Columns]()
        self._is_hosted, self._is_known = np.zeros((2, len(self._flows)), bool)
        self._scores = np.full(len(self._flows), np.nan)
        self._unkept: dict[IncidentKey, list[tuple[int, tuple[float, ...]]]] = defaultdict(list)

    def judge(self, rows: Array, is_odd: Array, columns: Columns) -> tuple[Array, Array]:
        """Which of `rows` are some host's, and which of those are inside its incidents."""
        self._columns = self._columns or [columns]
        odd = np.zeros(max(rows.item(-1) + 1 - self._n_done, 0), bool)
        odd[rows[is_odd & (rows >= self._n_done)] - self._n_done] = True
        self._take(odd.tolist())
        return self._is_hosted[rows], ~np.isnan(self._scores[rows])

    def finish(self) -> None:
        """Settle the scores. A host vouches for its usual flows, which are at most in review."""
        self._take([False] * (len(self._flows) - self._n_done))
        self._note_alerts(np.inf)
        network, log, scores = self._network, self._context.log, self._view.scores
        changed = {flow.source for flow in self._flows} | {key.device for key in self._unkept}
        for key in network.open_keys(log):
            if self._view.batch.alerts or (key.device in changed and key.topic != "silence"):
                self._keep(key, network.refresh(key, log.open[key]))
        review, alarm = verdict_cuts(self._context.settings.false_alarm_rate)
        squeezed = review + (scores - review) * (alarm - review) / (1 - review)
        np.copyto(scores, squeezed, where=self._is_known & (scores > review))
        np.fmax(scores, self._scores, out=scores)

    def _take(self, are_odd: list[bool]) -> None:
        network, log, setting, first_row = (
            self._network,
            self._context.log,
            self._setting,
            self._view.first_row,
        )
        site, inside, alerts, start = (
            network.site,
            self._context.settings.inside,
            self._alerts,
            self._n_done,
        )
        self._n_done += len(are_odd)
        for row, is_odd in enumerate(are_odd, start):
            flow = self._flows[row]
            if self._is_normal is not None and not self._is_normal[row]:
                continue
            if alerts and alerts[-1].line < flow.line:
                self._note_alerts(flow.line)
            if (now := site.clock.read(flow.time)) >= network.next_sweep:
                for key in list(self._unkept):
                    self._keep(key, log.open[key])
                network.sweep(setting.learning, flow.line, log, first_row + row)
            source, destination = place_of(flow.source, inside), place_of(flow.destination, inside)
            host, verdict = site.observe(flow, source, destination, now, is_odd, setting)
            if not verdict:
                is_refused = source.is_host or destination.is_host
                network.n_refused += is_refused
                network.n_unhosted += not is_refused
                continue
            self._is_hosted[row], self._is_known[row] = True, verdict.is_known
            if site.news:
                network.take_news(flow.line, log, first_row + row)
            if host and verdict.episode:
                self._count(host, verdict.episode, row, verdict.reading)

    def _count(self, host: Host, episode: Episode, row: int, reading: tuple[float, ...]) -> None:
        """Count a flow in its incident, which is reviewed whenever its flows have doubled."""
        log, line = self._context.log, self._flows[row].line
        key = IncidentKey(EPISODE, host.address, OWNER, episode.number)
        kind = "burst" if self._setting.is_teaching else "anomaly"
        incident = log.open.get(key) or Incident(kind, host.address, 0, 0, line, line)
        before, incident.alarms = incident.alarms, max(episode.total.flows, 1)
        incident.last_line, self._scores[row] = line, score_of(episode)
        self._unkept[key].append((row, reading))
        if before.bit_length() == incident.alarms.bit_length():
            return
        self._keep(key, self._network.refresh(key, incident))
        assert incident.traffic is not None
        told, episode.told = (episode.told, incident.attack), incident.traffic.behaviour
        if not incident.is_labelled:
            incident.attack = attack_name(incident.samples, self._columns, self._context)
        if key in log.open:
            log.update(
                incident, self._view.first_row + row, told != (episode.told, incident.attack)
            )
        else:
            log.begin(key, incident, self._view.first_row + row)

    def _keep(self, key: IncidentKey, incident: Incident) -> None:
        """Add to its samples, which hold the flows' own readings and their host's."""
        if unkept := self._unkept.pop(key, None):
            rows, readings = zip(*unkept, strict=True)
            own = self._view.sample(np.array(rows))
            numbers = np.c_[own.numbers, np.array(readings, float)]
            incident.keep(replace(own, numeric=own.numeric + READINGS, numbers=numbers))

    def _note_alerts(self, before_line: float) -> None:
        while self._alerts and self._alerts[-1].line < before_line:
            alert = self._alerts.pop()
            for host, peer in (alert.source, alert.destination), (alert.destination, alert.source):
                if place_of(host, self._context.settings.inside).is_host:
                    self._network.site.note_alert(alert, host, peer)


def _flows_of(view: BatchView, latest: float) -> list[Flow]:
    """A flow whose time cannot be read gets that of the one before."""
    frame, times = view.batch.flows, pd.Series(view.batch.times).ffill().fillna(latest)
    if frame is None:
        return []
    columns = [np.asarray(frame[name], kind).tolist() for name, kind in _KINDS.items()]
    return list(map(Flow._make, zip(*columns, times.tolist(), view.lines.tolist(), strict=True)))


_KINDS = {
    name: object if kind is str else kind
    for name, kind in Flow.__annotations__.items()
    if name not in ("time", "line")
}
