"""Hosts: a made-up factory and clinic, IoT-23's infected camera, and the speed of a large log."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import recordings
from benchmarks.clinic import Attack as Planted
from benchmarks.clinic import Clinic
from benchmarks.commands import DETECT, cost
from benchmarks.incidents import detected
from benchmarks.measures import SEEDS, mean_by
from fedgrav.pipeline import Incident, Pipeline, Settings
from fedgrav.sources import open_source
from tests.hosts.traffic import DAY, MINUTE, MONDAY, Attack, Log, attack, factory, outside
from tests.rig import on_cores

DAYS, ATTACKED = 9, 8.4 * DAY
CLINIC_SEEDS = 10, 11, 12  # which no rule was mended on


def _watch(path: Path) -> list[tuple[Incident, float]]:
    """Each incident as it ended, and the time of the flow that opened it."""
    pipeline, opened, latest = Pipeline(Settings(flows=True)), {}, {}
    for batch in open_source(path):
        assert batch.times is not None
        for part in np.split(np.arange(len(batch)), _minutes_from(batch.times, ATTACKED)):
            for _, incident in pipeline.feed(batch.take(part)).events:
                opened.setdefault(incident.id, batch.times[part].max() - MONDAY)
                latest[incident.id] = incident
    latest |= {incident.id: incident for incident in pipeline.incidents()}
    return [(latest[number], time) for number, time in opened.items()]


def _minutes_from(times: np.ndarray, start: float) -> np.ndarray:
    minutes = np.maximum.accumulate(np.maximum(times - MONDAY - start, -1) // MINUTE)
    return np.flatnonzero(np.diff(minutes)) + 1


def _shows(incident: Incident, planted: Attack) -> bool:
    traffic = incident.traffic
    if not traffic or (incident.device, traffic.behaviour) != planted[:2]:
        return False
    is_named = not planted.peer or any(
        one.address.startswith(planted.peer) for one in traffic.peers
    )
    return is_named and (incident.end or 0) - MONDAY >= ATTACKED


def attacks(data: Path) -> pd.DataFrame:
    """How often each is told with its behaviour and its peer, and after how many minutes."""
    records = []
    for seed in SEEDS:
        log = factory(DAYS, seed)
        planted = attack(log, ATTACKED)
        with tempfile.TemporaryDirectory() as folder:
            told = _watch(log.write(Path(folder, "conn.log")))
        for one in planted:
            delays = [
                (time - one.start) / MINUTE for incident, time in told if _shows(incident, one)
            ]
            name = f"{one.behaviour}, {one.host}"
            records.append(
                {"what": name, "told": bool(delays), "minutes": min(delays, default=np.nan)}
            )
        n_other = sum(not any(_shows(incident, one) for one in planted) for incident, _ in told)
        records.append({"what": "other incidents", "told": n_other})
    return mean_by(records, "what")


def clinic(data: Path) -> pd.DataFrame:
    """How often each attack on the clinic is told with its peer, and what else is, by behaviour."""
    records = []
    for seed in CLINIC_SEEDS:
        site = Clinic(seed)
        with tempfile.TemporaryDirectory() as folder:
            site.write(Path(folder))
            incidents = detected(Path(folder))[1]
        shown = [[one for one in incidents if _meets(one, planted)] for planted in site.attacks]
        true = {one.id for own in shown for one in own}
        other = [one for one in incidents if one.id not in true]
        counts = {planted.name: bool(own) for planted, own in zip(site.attacks, shown, strict=True)}
        counts |= {"other incidents": len(other)} | Counter(map(_name, other))
        records.append(counts)
    return pd.DataFrame(records, index=pd.Index(CLINIC_SEEDS, name="seed")).fillna(0).astype(int).T


def _meets(incident: Incident, planted: Planted) -> bool:
    peers = incident.traffic.peers if incident.traffic else ()
    is_during = (incident.start or 0) <= planted.end and (incident.end or 0) >= planted.start
    is_named = any(peer.address.startswith(planted.peer) for peer in peers)
    return incident.device in planted.hosts and is_during and is_named


def _name(incident: Incident) -> str:
    is_anomaly = incident.kind == "anomaly" and incident.traffic
    return f"  {incident.traffic.behaviour if is_anomaly and incident.traffic else incident.kind}"


def iot23(data: Path) -> pd.DataFrame:
    """Capture 34-1. A flow is inside an incident if that lists its peer and port at its time."""
    lines = np.array(recordings.iot23(data).read_text().splitlines())
    is_header = np.char.startswith(lines, "#")
    benign = np.flatnonzero(np.char.find(np.char.lower(lines), "benign") >= 0)
    histories = [("nothing", benign[:0]), ("the first half", benign[: len(benign) // 2])]
    histories += [
        ("a random half", np.random.default_rng(seed).permutation(benign)[: len(benign) // 2])
        for seed in SEEDS
    ]
    records = []
    for name, history in histories:
        is_taught = np.isin(np.arange(len(lines)), history)
        with tempfile.TemporaryDirectory() as folder:
            log, train = Path(folder, "log"), Path(folder, "history")
            log.write_text("\n".join(lines[~is_taught]) + "\n")
            train.write_text("\n".join(lines[is_header | is_taught]) + "\n")
            scores, incidents = detected(log, *["--train", train] * bool(len(history)))
        cells = np.array([line.split("\t")[:6] for line in lines[~is_taught & ~is_header]])
        times, is_inside = cells[:, 0].astype(float), np.zeros(len(cells), bool)
        for peer in (peer for one in incidents if one.traffic for peer in one.traffic.peers):
            is_during = (times >= peer.first - 1e-3) & (times <= peer.last + 1e-3)
            is_inside |= is_during & (cells[:, 4] == peer.address) & (cells[:, 5] == str(peer.port))
        is_benign, alarms = (scores.label == "normal").to_numpy(), scores.score.to_numpy() > 0.5
        records.append(
            {
                "trained on": name,
                "incidents": len(incidents),
                "malicious inside": is_inside[~is_benign].mean(),
                "benign inside": is_inside[is_benign].mean(),
                "malicious alarmed": alarms[~is_benign].mean(),
                "benign alarmed": alarms[is_benign].mean(),
            }
        )
    return mean_by(records, "trained on")


def large_log(path: Path, n_hosts: int, n_flows: int) -> Path:
    """Dull hosts, with about 400 flows a day each; one in twenty calls ever new peers."""
    log = Log(n_flows / n_hosts / 400)
    for n in range(n_hosts):
        host = f"10.1.{n // 250}.{n % 250 + 1}"
        log.device(host, outside(n % 40)[0])
        if not n % 20:
            times = np.sort(log.rng.uniform(0, log.end, int(log.end / 140)))
            peers = [f"2001:db8:{k % 40_000:x}::1" for k in log.rng.zipf(1.2, len(times)).tolist()]
            log.add(times, host, peers, 443, 1_500, 3e4, spread=1.4)
    return log.write(path)


def speed(data: Path) -> pd.DataFrame:
    """`detect` on one core, start-up included."""
    table = {}
    with tempfile.TemporaryDirectory() as folder:
        cost(*DETECT, large_log(Path(folder, "conn.log"), 20, 20_000))  # compiles
        for shape in (100, 100_000), (1_000, 1_000_000), (1_000, 3_000_000):
            path = large_log(Path(folder, "conn.log"), *shape)
            used = cost(*on_cores(1), *DETECT, path)
            table[shape] = {"flows a second": shape[1] / used.cpu_seconds, "MB": used.megabytes}
    return pd.DataFrame(table).T.rename_axis(["hosts", "flows"])


TABLES = attacks, clinic, iot23, speed
