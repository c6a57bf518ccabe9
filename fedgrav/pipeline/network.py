"""The incidents of a network's hosts: episodes, silences, arrivals, and what becomes routine."""

from dataclasses import dataclass, field, replace

from fedgrav.detection.reasons import Reason
from fedgrav.hosts.addresses import subnet_of
from fedgrav.hosts.constants import SHORT
from fedgrav.hosts.episodes import Episode
from fedgrav.hosts.host import Host
from fedgrav.hosts.permits import Permit, Permits
from fedgrav.hosts.presence import Presence
from fedgrav.hosts.site import Site
from fedgrav.hosts.traffic import EVERYONE, NEW_HOST, PROBERS, SILENCE, Traffic
from fedgrav.pipeline import records
from fedgrav.pipeline.host_kinds import HostKinds
from fedgrav.pipeline.incidents import (
    ACCEPT,
    LABEL,
    UNDO,
    Incident,
    IncidentKey,
    IncidentLog,
    Owner,
)
from fedgrav.storage.codec import stored_as
from fedgrav.streams.ranks import RECURRENCES
from fedgrav.text import counted, duration
from fedgrav.units import DAY, HOUR

EPISODE = "episode"  # the topic of its key, beside NEW_HOST and SILENCE
ARRIVAL = HOUR  # for which a new host's incident gathers its peers
LONGER_SILENCE = 2  # what accepting a silence allows, in its own length
OWNER = Owner(is_flow_log=True)


@stored_as(records.NetworkRecord)
@dataclass
class Network:
    """`feed` is of the arrivals of flows, by the caller's clock, if it has one."""

    site: Site = field(default_factory=Site)
    kinds: HostKinds = field(default_factory=HostKinds)
    next_sweep: float = 0.0
    feed: Presence | None = None
    is_teaching: bool = False

    @property
    def hosts(self) -> dict[str, Host]:
        return self.site.hosts

    def traffic_of(self, address: str) -> Traffic | None:
        """A host's busiest peers so far, and Suricata's latest alerts about it."""
        if not (host := self.hosts.get(address)):
            return None
        return self.site.with_signatures(address, host.traffic(), -float("inf"))

    def notices(self, most_hosts: int) -> list[str]:
        """Which flows no host's baseline has judged, and why."""
        causes = {
            "neither end is inside; name the site's networks with --inside": self.site.n_unhosted,
            f"there is room for {most_hosts:,} hosts": self.site.n_refused,
        }
        return [
            f"{counted(n, 'flow')} judged only one by one: {why}" for why, n in causes.items() if n
        ]

    def assumptions(self, learning: float) -> list[str]:
        """How many hosts are watched, and what they have taken on trust."""
        hosts = [one for one in self.hosts.values() if one.address not in (PROBERS, EVERYONE)]
        lines = [f"{counted(len(hosts), 'inside host')}, each with a baseline of its own"]
        if not all(one.is_taught for one in hosts):
            lines[0] += f"; in its first {duration(learning)} only plain attacks alarm"
        if probers := self.hosts.get(PROBERS):
            lines.append(f"{counted(probers.unanswered, 'probe')} from outside got no answer")
        return lines if self.hosts else []

    def finish_history(self) -> None:
        self.is_teaching, self.site.is_taught = False, True
        for host in self.hosts.values():
            host.finish_history(self.site.clock.now)

    def refresh(self, key: IncidentKey, incident: Incident) -> Incident:
        """Bring an open incident up to date with its host."""
        host = self.hosts[key.device]
        if key.topic == EPISODE:
            episode = host.episodes[key.number]
            traffic, total = episode.traffic(host.address), episode.total
            incident.start, incident.end = total.first, total.last
            incident.first_line = min(incident.first_line, *total.lines)
            incident.reasons, incident.score = (episode.reason(),), score_of(episode)
        else:
            traffic = host.traffic(key.topic)
        assert incident.start is not None
        if key.topic == SILENCE:
            incident.end = max(self.site.clock.date, incident.end or incident.start)
            traffic = traffic._replace(limits=(LONGER_SILENCE * (incident.end - host.last_heard),))
        elif key.topic == NEW_HOST:
            incident.end, incident.alarms = max(host.last_heard, incident.start), traffic.flows
        incident.traffic = self.site.with_signatures(host.address, traffic, incident.start)
        return incident

    def take_news(self, line: int, log: IncidentLog, row: int) -> None:
        """Tell of the hosts that have come, or come back, with the flow on this `line`."""
        news, self.site.news = self.site.news, []
        for topic, host in news:
            key, time = IncidentKey(topic, host.address, OWNER), host.last_heard
            log.muted.pop(host.address, None)
            if topic == SILENCE and (silence := log.open.get(key)):
                silence.end, silence.last_line = max(time, silence.end or time), line
                self._finish(key, log, row)
            elif topic == NEW_HOST and not self.site.arrivals.has(_arrival(host.address)):
                incident = Incident("anomaly", host.address, time, time, line, line, score=0.5)
                incident.reasons = (Reason(NEW_HOST, "value"),)
                log.begin(key, self.refresh(key, incident), row)

    def sweep(self, learning: float, line: int, log: IncidentLog, row: int) -> None:
        """Close what is over, and miss the hosts that are overdue."""
        site, now = self.site, self.site.clock.now
        is_new_hour, self.next_sweep = now // HOUR > (self.next_sweep - SHORT) // HOUR, now + SHORT
        self._end_before(now, log, row)
        for host in () if self.is_teaching else self.hosts.values():
            key = IncidentKey(SILENCE, host.address, OWNER) if host.is_missing else None
            if key and key in log.open:
                self.refresh(key, log.open[key])
            elif not key and (missed := site.missed(host, learning)):
                self._miss(host, missed, line, log, row)
        if is_new_hour:
            muted = log.muted.keys() & self.hosts.keys()
            site.forget_idle({key.device for key in self.open_keys(log)})
            for address in muted - self.hosts.keys():
                del log.muted[address]

    def hear(self, now: float) -> None:
        """Note that flows have come. The gap of a silence is not learnt."""
        feed = self.feed = self.feed or Presence.at(now, now)
        if (everyone := self.hosts.get(EVERYONE)) and everyone.is_missing:
            everyone.is_missing, feed.heard = False, now
            self.site.news.append((SILENCE, everyone))
        feed.hear(now, now)

    def resume(self, now: float | None) -> None:
        """The next flow does not follow on from the last, and is awaited from `now`."""
        self.site.clock.is_resumed = True
        self.feed = replace(self.feed, heard=now) if self.feed and now is not None else None

    def tick(self, now: float, learning: float, log: IncidentLog) -> None:
        """Close what is over although no flow has come to show it, and miss the flows."""
        if (feed := self.feed) and (quiet := now - feed.heard) > SHORT:
            self._end_before(self.site.clock.now + quiet, log, 0)
            if quiet > feed.limit and feed.span >= learning:
                self._miss_everyone(feed, quiet, log)

    def decide(self, incident: Incident) -> None:
        """Make the permits agree with the decision that now stands on an incident, if any."""
        assert incident.traffic is not None
        action = incident.decision and incident.decision.action
        permits, permit = self._of(incident)
        barred = permit if action in (LABEL, UNDO) else None
        permits.decide(incident.id, permit if action == ACCEPT else None, barred)

    def close(self, incidents: list[Incident], log: IncidentLog) -> None:
        """End those of these that are open, at the operator's word."""
        for key in self.open_keys(log):
            if any(log.open[key] is incident for incident in incidents):
                if key.topic == EPISODE:
                    (host := self.hosts[key.device]).end(host.episodes[key.number])
                log.finish(key, 0)

    def retire(self, address: str, log: IncidentLog) -> None:
        """End a host's incidents, and do not miss it until it has been heard again."""
        self.close([one for one in log.open.values() if one.device == address], log)
        if host := self.hosts.get(address):
            host.is_missing = True

    def await_again(self, address: str, log: IncidentLog) -> None:
        """Let a host that was muted or retired be missed again."""
        del log.muted[address]
        if host := self.hosts.get(address):
            host.is_missing = False

    @staticmethod
    def open_keys(log: IncidentLog) -> list[IncidentKey]:
        return [key for key, incident in log.open.items() if incident.is_of_host]

    def _miss(self, host: Host, missed: Presence, line: int, log: IncidentLog, row: int) -> None:
        host.is_missing, start = True, host.last_heard + missed.longest
        reason = Reason("", "period", usual=missed.period)
        incident = Incident("silence", host.address, start, start, line, line, (reason,))
        key = IncidentKey(SILENCE, host.address, OWNER)
        log.begin(key, self.refresh(key, incident), row)

    def _miss_everyone(self, feed: Presence, quiet: float, log: IncidentLog) -> None:
        """Open, or carry on, the silence that shows a capture or an exporter to be down."""
        clock, key = self.site.clock, IncidentKey(SILENCE, EVERYONE, OWNER)
        host = self.hosts.setdefault(EVERYONE, Host(EVERYONE, clock.now, is_mature=True))
        if not (host.is_missing or host.permits.allow_silence(quiet)):
            host.answers = Presence.at(clock.uptime, clock.date)
            self._miss(host, feed, 0, log, 0)
        if silence := log.open.get(key):
            silence.end = clock.date + quiet
            self.refresh(key, silence)

    def _of(self, incident: Incident) -> tuple[Permits, Permit]:
        """What would allow an incident's behaviour, and where that is kept."""
        assert incident.traffic is not None
        if incident.traffic.behaviour == NEW_HOST:
            is_routine = incident.kind == "routine"
            return self.site.arrivals if is_routine else Permits(), _arrival(incident.device)
        host = self.hosts.get(incident.device)
        return host.permits if host else Permits(), Permit.of(incident.traffic)

    def _end_before(self, now: float, log: IncidentLog, row: int) -> None:
        for key in self.open_keys(log):
            host, start = self.hosts[key.device], log.open[key].start or 0
            if key.topic == EPISODE:
                is_over = host.episodes[key.number].ends_at < now
            else:
                is_over = key.topic == NEW_HOST and start + ARRIVAL < now + self.site.clock.offset
            if is_over:
                self.refresh(key, log.open[key])
                self._finish(key, log, row)

    def _finish(self, key: IncidentKey, log: IncidentLog, row: int) -> None:
        """Close an incident, and tell if its like has now come often enough to be routine."""
        host, incident, n_days = self.hosts[key.device], log.open[key], 1
        if key.topic == EPISODE:
            host.end(episode := host.episodes[key.number])
            # What is told of a host that is learning may only be its first sight of a habit.
            n_days = RECURRENCES if episode.is_polling else 1 + episode.is_of_youth
        elif key.topic == NEW_HOST and self.site.is_among_visitors(host.address):
            n_days = RECURRENCES
        log.finish(key, row)
        span = incident.start, incident.end, incident.first_line, incident.last_line
        notice = Incident("routine", host.address, *span, incident.reasons)
        notice.samples, notice.traffic = incident.samples, incident.traffic
        permits, permit = self._of(notice)
        began = (incident.start or 0) - self.site.clock.offset
        is_lasting = key.topic == EPISODE and (incident.end or 0) - (incident.start or 0) >= DAY
        if (n_days == RECURRENCES or not is_lasting) and permits.note(permit, began, n_days):
            log.tell(IncidentKey("routine", host.address, OWNER), notice, row)


def score_of(episode: Episode) -> float:
    """Above 0.5, as an alarm's is, and 0.75 at three times a limit."""
    return max(episode.ratio / (1 + episode.ratio), 0.51)


def _arrival(address: str) -> Permit:
    return Permit(NEW_HOST, network=subnet_of(address))
