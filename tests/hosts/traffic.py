"""Made-up networks: a log of flows to add to, and a factory with the habits of a real one."""

from typing import NamedTuple

import numpy as np
import pandas as pd

MONDAY = pd.Timestamp("2026-03-02", tz="UTC").timestamp()
MINUTE, HOUR, DAY = 60, 3_600, 86_400
ROUTER = "192.168.0.1"
FIELDS = "ts id.orig_h id.resp_h id.resp_p proto duration orig_bytes resp_bytes conn_state"


class Log:
    """Times are seconds since MONDAY. A Zeek conn.log has flows in the order of their ends."""

    def __init__(self, days, seed=0):
        self.end, self.rng, self.parts = days * DAY, np.random.default_rng(seed), []

    def every(self, period, start=0, end=None, jitter=0.02):
        end = self.end if end is None else min(end, self.end)
        gaps = period * self.rng.uniform(
            1 - jitter, 1 + jitter, int((end - start) / period * 1.5) + 9
        )
        times = start + self.rng.uniform(0, min(period, end - start)) + np.r_[0, gaps.cumsum()]
        return times[times < end]

    def add(self, times, host, peer, port, sent=800, received=3_000, proto="tcp", **more):
        """`more` may give the `spread` of the sizes, the share that `fail`, and the `seconds`."""
        n, rng = len(times), self.rng
        is_answered = rng.random(n) >= more.get("fail", 0)
        sizes = rng.lognormal(0, more.get("spread", 0.1), (2, n))
        sent = sent * sizes[0] * (is_answered | (proto == "udp"))
        seconds = more.get("seconds", 0.3) * rng.lognormal(0, 0.3, n)
        state = np.where(is_answered, "SF", "S0")
        values = times, host, peer, port, proto, seconds, sent, received * sizes[1] * is_answered
        self.parts.append(pd.DataFrame(dict(zip(FIELDS.split(), [*values, state], strict=True))))

    def device(self, host, cloud, period=300, end=None, **more):
        """A dull one: it reports to its cloud, and looks up a name and the time."""
        self.add(self.every(period, end=end), host, cloud, 443, **more)
        self.add(self.every(1_500, end=end), host, ROUTER, 53, 40, 90, "udp")
        self.add(self.every(HOUR, end=end), host, ROUTER, 123, 48, 48, "udp", spread=0)

    def frame(self):
        flows = pd.concat(self.parts, ignore_index=True)
        flows = flows[flows.ts < self.end].astype({"orig_bytes": int, "resp_bytes": int})
        flows = flows.iloc[np.argsort(flows.ts + flows.duration, kind="stable")]
        flows.insert(1, "uid", [f"C{n:x}" for n in range(len(flows))])
        return flows.assign(ts=flows.ts + MONDAY).round(4).reset_index(drop=True)

    def write(self, path):
        write_zeek(self.frame(), path)
        return path


def write_zeek(frame, path, name="conn"):
    with path.open("w") as file:
        print("#separator \\x09", f"#path\t{name}", f"#open\t{path.name}", sep="\n", file=file)
        print("#fields", *frame.columns, sep="\t", file=file)
        frame.to_csv(file, sep="\t", header=False, index=False)


def outside(numbers):
    """An address in a network of its own for each number, from the range for benchmarks."""
    return [f"198.{18 + n // 256 % 2}.{n % 256}.{10 + n % 200}" for n in np.ravel(numbers).tolist()]


class Attack(NamedTuple):
    host: str
    behaviour: str
    peer: str  # how an address among the evidence starts
    start: float


def factory(days, seed):
    """Devices, controllers, servers and people, with an update and two outages."""
    log = Log(days, seed)
    rng = log.rng
    for n in range(12):  # their clouds move, and their time comes from a pool
        host, times = f"192.168.1.{10 + n}", log.every(420)
        moves = (times // (1.7 * DAY)).astype(int)
        servers = 4 * moves + (rng.integers(0, 4, len(times)) if n % 2 else 0)
        log.add(times, host, outside(servers), 8883, fail=0.005)
        log.add(times[::3] - 0.1, host, ROUTER, 53, 40, 90, "udp")
        for slot in range(4 if n < 6 else 1):
            times = log.every(1_024 if n < 6 else 1_800)
            turns = ((times + rng.uniform(0, 3 * DAY)) // (3 * DAY)).astype(int)
            pool = 4 * rng.integers(25, 100, len(times)) + slot
            peers = outside(pool[turns] if n < 6 else pool)
            log.add(times + slot, host, peers, 123, 48, 48, "udp", spread=0, fail=0.05)
        log.add([3.3 * DAY + n * 300], host, "192.0.2.80", 80, 300, 2e7)  # an update
    for n in range(6):
        host = f"fd12:3456::{n + 1:x}"
        log.add(log.every(180), host, "2001:db8:c10d::1", 5684, 200, 120, "udp")
        log.add(log.every(900, jitter=0.5), host, "ff02::fb", 5353, 150, 0, "udp", fail=1)
    for n in range(4):  # cameras, which send clips while people are about
        host, times = f"192.168.2.{10 + n}", np.sort(rng.uniform(0, log.end, 60 * days))
        log.device(host, "192.0.2.20", 120)
        log.add(times[times % DAY > 6 * HOUR], host, "192.0.2.21", 443, 4e6, 9e3, spread=0.8)
    for n in range(24):  # a poller, three of whose controllers are gone
        peer, times = f"192.168.3.{n + 1}", log.every(300)
        log.add(times, "192.168.0.20", peer, 502, 12, 60, fail=1 if n > 20 else 0.002)
    for n, (target, port) in enumerate([("192.168.0.30", 873), ("192.0.2.40", 443)]):
        host, nights = f"192.168.0.{21 + n}", (2 + 20 * n) * HOUR + DAY * np.arange(days)
        log.device(host, "192.0.2.41", 900)
        times = (nights[:, None] + np.arange(1 + 39 * n) * 45).ravel()
        log.add(times, host, target, port, 2e9 / (1 + 39 * n), 1e5, spread=0.4, seconds=40)
    for n in range(3):
        browse(log, f"fd12:3456::a{n}")
    times = np.sort(rng.uniform(0, log.end, 1_500 * days))
    targets = [f"192.168.0.{n}" for n in rng.integers(1, 255, len(times))]
    ports = rng.choice([23, 445, 3389, 8080], len(times))
    log.add(times, outside(rng.integers(0, 512, len(times))), targets, ports, fail=1)
    visitors = outside(rng.zipf(1.4, len(times[::5])) % 512)
    log.add(times[::5], visitors, "192.168.0.40", 443, 900, 4e4, spread=1)
    log.add(log.every(6 * HOUR, jitter=0.8), "192.0.2.99", "192.168.0.40", 22, 9e3, 3e4, spread=1)
    _cut_off(log, 4.45 * DAY, 40 * MINUTE)
    log.parts = [part[~part.ts.between(5.1 * DAY, 5.2 * DAY)] for part in log.parts]
    return log


def browse(log, host):
    rng = log.rng
    pages = np.sort(rng.uniform(0, log.end, int(log.end / 150)))
    pages = pages[(pages % DAY > 8 * HOUR) & (pages % DAY < 17 * HOUR) & (pages // DAY % 7 < 5)]
    counts = rng.integers(1, 20, len(pages))
    times = np.repeat(pages, counts) + rng.exponential(3, counts.sum())
    sites = np.where(
        rng.random(len(times)) < 0.6,
        np.repeat(rng.zipf(1.25, len(pages)), counts),
        rng.zipf(1.15, len(times)),
    )
    peers = [f"2001:db8:{site % 40_000:x}::1" for site in sites.tolist()]
    ports = rng.choice([443, 80, 8443], len(times), p=[0.949, 0.05, 0.001])
    log.add(times, host, peers, ports, 1_500, 3e4, spread=1.6, fail=0.01)
    log.add(times[::2] - 0.05, host, "fd12:3456::53", 53, 45, 120, "udp", spread=0.3)


def _cut_off(log, start, seconds):
    """Nothing outside answers, and each attempt is made four times."""
    for n, part in enumerate(list(log.parts)):
        is_lost = part.ts.between(start, start + seconds)
        is_lost &= part["id.resp_h"].str.match(r"198|192\.0|2001")
        lost = part[is_lost].assign(orig_bytes=0, resp_bytes=0, conn_state="S0")
        log.parts[n] = pd.concat(
            [part[~is_lost], *(lost.assign(ts=lost.ts + 20 * k) for k in range(4))]
        )


def attack(log, start):
    """Add attacks to a `factory` from then on, and list them."""
    every, add, found = log.every, log.add, []

    def plant(times, host, peer, port, behaviour, *sizes, inbound=False, **more):
        add(times, *((peer, host) if inbound else (host, peer)), port, *sizes, **more)
        first = peer if isinstance(peer, str) else peer[0].rpartition(".")[0]
        found.append(Attack(host, behaviour, first, times[0]))

    def range_of(subnet, times):
        return [f"{subnet}.{n % 254 + 1}" for n in range(len(times))]

    plant(every(600, start, jitter=0.5), "192.168.1.10", "203.0.113.1", 8883, "beacon")
    plant(every(HOUR, start), "192.168.1.11", "203.0.113.2", 8883, "beacon")
    plant(every(HOUR, start), "192.168.1.20", "203.0.113.2", 8883, "beacon")
    plant(every(120, start, jitter=0.3), "fd12:3456::a0", "2001:db8:bad0::2", 443, "beacon")
    plant(every(240, start), "fd12:3456::1", "2001:db8:bad1::3", 5684, "beacon", 200, 120, "udp")
    plant(every(300, start), "192.168.2.10", "192.0.2.77", 443, "beacon")
    plant(every(8, start, start + HOUR), "192.168.1.12", "192.168.0.30", 22, "guessing", 1_200)
    tries = every(5, start, start + HOUR)
    plant(tries, "192.168.0.40", "203.0.113.4", 22, "guessing", 1_200, inbound=True)
    plant(every(0.02, start, start + 60), "192.168.1.13", "203.0.113.5", 80, "flood", fail=1)
    plant([start], "192.168.1.14", "203.0.113.6", 9_999, "flood", 3e8, 0, "udp", fail=1)
    times = every(0.1, start, start + 100)
    plant(times, "192.168.1.15", "192.168.0.30", np.arange(len(times)) + 1, "port scan", fail=0.99)
    times = every(20 * MINUTE, start)
    plant(times, "192.168.1.16", range_of("192.168.7", times), 23, "scan", fail=1)
    times = every(30, start, start + 2 * HOUR)
    plant(times, "192.168.0.20", range_of("192.168.8", times), 502, "scan", fail=0.9)
    plant(every(15, start, jitter=0.8), "192.168.1.17", ROUTER, 53, "tunnel", 220, 260, "udp")
    plant(every(120, start), "192.168.2.11", "192.0.2.21", 443, "upload", 8e6, 9e3)
    plant([start], "192.168.0.21", "203.0.113.8", 443, "upload", 4e8, 1e5, seconds=300)
    plant([start], "192.168.1.18", "203.0.113.9", 4_444, "new port", 5e3, 900, seconds=600)
    times = every(0.05, start, start + 100)
    sources = [f"203.0.113.{n}" for n in log.rng.integers(100, 250, len(times))]
    plant(times, "192.168.0.40", sources, 443, "flood", inbound=True, fail=1)
    plant(every(600, start), "192.168.1.99", "192.0.2.20", 443, "new host")
    for n, part in enumerate(log.parts):
        is_late = part.ts > start
        is_down = is_late & (part["id.resp_h"] == "192.168.3.5")
        part.loc[is_down, ["resp_bytes", "conn_state"]] = 0, "S0"
        log.parts[n] = part[~(is_late & (part["id.orig_h"] == "fd12:3456::6"))]
    return [
        *found,
        *(Attack(host, "silence", "", start) for host in ("192.168.3.5", "fd12:3456::6")),
    ]


def home(days, seed=0):
    """Three dull devices, from 10.0.0.1 on."""
    log = Log(days, seed)
    for n in range(1, 4):
        log.device(f"10.0.0.{n}", "192.0.2.1", 600)
    return log


def sweep(log, start, host="10.0.0.1", subnet="10.9.0", port=23, n_hosts=100, pause=1.0):
    peers = [f"{subnet}.{n + 1}" for n in range(n_hosts)]
    log.add(start + pause * np.arange(n_hosts), host, peers, port, fail=1)


def told(incidents):
    return [(one.device, one.traffic.behaviour) for one in incidents]
