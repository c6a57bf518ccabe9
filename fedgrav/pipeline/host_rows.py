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
from fedgrav.hosts.judging import KNOWN, UNHOSTED, Terms
from fedgrav.hosts.readings import READINGS
from fedgrav.hosts.traffic import NEW_HOST, Traffic
from fedgrav.hosts.unhosted import with_flow
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.cusum import verdict_cuts
from fedgrav.pipeline.host_kinds import attack_name, is_unlike_its_kind
from fedgrav.pipeline.incidents import Incident, IncidentKey
from fedgrav.pipeline.monitor import Context
from fedgrav.pipeline.network import EPISODE, OWNER, Network, score_of
from fedgrav.pipeline.rows import BatchView


class HostRows:
    """The hosts take the rows in order, as far as `judge` is asked, and the rest in `finish`.

    Rows that are not `is_normal` are passed over in a history.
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
        network.is_teaching |= is_teaching
        site.most_hosts, self._is_normal = 0 if context.is_full else settings.max_devices, is_normal
        asking = partial(is_unlike_its_kind, context)
        self._terms = Terms(settings.learning, is_teaching, asking, context.is_full)
        self._fields = _fields_of(view, site.clock.date, settings.inside)
        n_flows = len(self._fields[0])
        view.hosts = self if n_flows else None
        if n_flows and view.now is not None:
            network.hear(view.now)
        self._alerts = sorted(view.batch.alerts, key=lambda alert: -alert.line)
        self._n_done, self._columns = 0, list[Columns]()
        self._is_hosted, self._is_known = np.zeros((2, n_flows), bool)
        self._scores = np.full(n_flows, np.nan)
        self._unkept: dict[IncidentKey, list[tuple[int, tuple[float, ...]]]] = defaultdict(list)

    def judge(self, rows: Array, is_odd: Array, columns: Columns) -> tuple[Array, Array]:
        """Which of `rows` are some host's, and which of those are inside its incidents.

        The classifier for the single flows' `columns` may know an attack that the hosts' does not.
        """
        self._columns = self._columns or [columns]
        if (end := rows.item(-1) + 1) > self._n_done:
            odd = np.zeros(end - self._n_done, bool)
            odd[rows[is_odd & (rows >= self._n_done)] - self._n_done] = True
            self._take(odd)
        return self._is_hosted[rows], ~np.isnan(self._scores[rows])

    def tally(self, traffic: Traffic | None, row: int) -> Traffic:
        """The evidence of an incident that is no host's, with one more flow."""
        return with_flow(traffic, Flow(*(field.item(row) for field in self._fields[:-2])))

    def finish(self) -> None:
        """Settle the scores. A host vouches for its usual flows, which are at most in review."""
        self._take(np.zeros(len(self._scores) - self._n_done, bool))
        self._note_alerts(np.inf)
        self._view.hosts = None  # or each would keep the other, and the batch, in memory
        network, log, scores = self._network, self._context.log, self._view.scores
        for key in network.open_keys(log):
            if self._view.batch.alerts or key in self._unkept or key.topic == NEW_HOST:
                self._keep(key, network.refresh(key, log.open[key]))
        if len(self._scores):
            review, alarm = verdict_cuts(self._context.settings.false_alarm_rate)
            squeezed = review + (scores - review) * (alarm - review) / (1 - review)
            np.copyto(scores, squeezed, where=self._is_known & (scores > review))
            np.fmax(scores, self._scores, out=scores)

    def _take(self, are_odd: Array) -> None:
        """The next rows, one for each of `are_odd`."""
        network, log, terms = self._network, self._context.log, self._terms
        site, alerts = network.site, self._alerts
        rows = np.arange(self._n_done, self._n_done + len(are_odd))
        self._n_done += len(rows)
        if self._is_normal is not None:
            rows, are_odd = rows[self._is_normal[rows]], are_odd[self._is_normal[rows]]
        *fields, sources, destinations = (field[rows].tolist() for field in self._fields)
        flows, verdicts = map(Flow, *fields), []
        for row, flow, source, destination, is_odd in zip(
            rows.tolist(), flows, sources, destinations, are_odd.tolist(), strict=True
        ):
            if alerts and alerts[-1].line < flow.line:
                self._note_alerts(flow.line)
            if (now := site.clock.read(flow.time)) >= network.next_sweep:
                self._keep_those_over(site.clock.now)
                network.sweep(terms.learning, flow.line, log, self._view.first_row + row)
            verdicts.append(verdict := site.observe(flow, source, destination, now, is_odd, terms))
            if site.news:
                network.take_news(flow.line, log, self._view.first_row + row)
            if verdict.alarm:
                self._count(row, *verdict.alarm)
        self._is_hosted[rows] = [verdict is not UNHOSTED for verdict in verdicts]
        self._is_known[rows] = [verdict is KNOWN for verdict in verdicts]

    def _count(self, row: int, host: str, episode: Episode, reading: tuple[float, ...]) -> None:
        """Count a flow in its incident, which is reviewed whenever its flows have doubled."""
        log, line = self._context.log, self._view.lines.item(row)
        key = IncidentKey(EPISODE, host, OWNER, episode.number)
        kind = "burst" if self._terms.is_teaching else "anomaly"
        incident = log.open.get(key) or Incident(kind, host, 0, 0, line, line)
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

    def _keep_those_over(self, now: float) -> None:
        for key in list(self._unkept):
            if self._network.hosts[key.device].episodes[key.number].ends_at < now:
                self._keep(key, self._context.log.open[key])

    def _note_alerts(self, before_line: float) -> None:
        while self._alerts and self._alerts[-1].line < before_line:
            alert = self._alerts.pop()
            for host, peer in (alert.source, alert.destination), (alert.destination, alert.source):
                if place_of(host, self._context.settings.inside).is_host:
                    self._network.site.note_alert(alert, host, peer)


def _fields_of(view: BatchView, latest: float, inside: tuple[str, ...]) -> list[Array]:
    """A column for each field of `Flow`, and two for the `Place` of its ends.

    A flow whose time cannot be read gets that of the one before.
    """
    if (frame := view.batch.flows) is None or view.batch.times is None:
        return [np.empty(0)] * (len(Flow.__annotations__) + 2)
    kinds = list(Flow.__annotations__.items())[:-2]
    fields = [np.asarray(frame[name], object if kind is str else kind) for name, kind in kinds]
    fields += pd.Series(view.batch.times).ffill().fillna(latest).to_numpy(), view.lines
    for end in map(pd.Categorical, [frame["source"], frame["destination"]]):
        places = (place_of(address, inside) for address in end.categories.tolist())
        fields.append(np.fromiter(places, object)[end.codes])
    return fields
