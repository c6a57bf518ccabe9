"""Sixteen days of a made-up clinic's network, as Zeek logs, with twelve planted attacks.

It has office hours and weekends, staff who browse and take days off, a guest network with short
DHCP leases, multicast discovery, telephones, printers, nightly and weekly backups, and a patch day.
`python -m benchmarks.clinic FOLDER [SEED]` writes conn.log and ssl.log there.
"""

import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MINUTE, HOUR, DAY = 60, 3_600, 86_400
START = 1_777_420_800  # Wednesday 29 April 2026, 00:00 UTC
N_DAYS = 16

ROUTER, DIRECTORY, RECORDS, ARCHIVE, RECORDER = (f"10.40.0.{n}" for n in (1, 2, 10, 11, 12))
DESKS = [f"10.40.1.{n}" for n in range(21, 31)]
PRINTERS = ["10.40.1.200", "10.40.1.201"]
TELEPHONES = [f"10.40.3.{n}" for n in range(11, 17)]
XRAY, CAMERA = "10.40.4.5", "10.40.4.30"
FRIDGES = ["10.40.4.20", "10.40.4.21"]
EXCHANGE, BACKUP = "185.60.12.10", "52.95.150.20"

CONN_FIELDS = (
    "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes "
    "conn_state orig_pkts resp_pkts"
)
SSL_FIELDS = "ts uid id.orig_h id.orig_p id.resp_h id.resp_p version server_name"


@dataclass(frozen=True)
class Attack:
    """What was planted: any of `hosts` should have an incident between `start` and `end`."""

    name: str
    hosts: tuple[str, ...]
    start: float
    end: float
    peer: str = ""  # the start of an address that its evidence should list


def at(day: int, hour: float) -> float:
    """Return the epoch time of an hour of one of the days."""
    return START + day * DAY + hour * HOUR


class Clinic:
    """The flows and the attacks of one seed."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.flows: list[tuple] = []
        self.attacks: list[Attack] = []
        self.sites = [
            (f"www.site{n}.com", f"{self.random.randint(20, 99)}.{n // 200 + 70}.{n % 200}")
            for n in range(4_000)
        ]
        self._equipment()
        for day in range(N_DAYS):
            self._night(day)
            if (day + 2) % 7 < 5:
                self._working_day(day)
        self._attacks()

    def flow(
        self,
        time: float,
        source: str,
        target: str,
        port: int,
        sent: float,
        received: float,
        protocol: str = "tcp",
        seconds: float = 0.3,
        name: str = "",
        source_port: int = 0,
    ) -> None:
        """Add a flow of about these bytes. One that receives nothing was not answered."""
        scale = self.random.lognormvariate(0, 0.25)
        source_port = source_port or self.random.randint(49_152, 65_535)
        sizes = round(sent * scale), round(received * scale)
        self.flows.append(
            (time, source, source_port, target, port, protocol, seconds, *sizes, name)
        )

    def every(self, gap: float, start: float, end: float, jitter: float = 0.02) -> Iterator[float]:
        """Yield times about `gap` apart."""
        time = start + self.random.uniform(0, min(gap, end - start))
        while time < end:
            yield time
            time += gap * self.random.uniform(1 - jitter, 1 + jitter)

    def now_and_then(self, gap: float, start: float, end: float) -> Iterator[float]:
        """Yield the times of a Poisson process with a mean of `gap` between them."""
        while (start := start + self.random.expovariate(1 / gap)) < end:
            yield start

    def write(self, folder: Path) -> None:
        """Write conn.log and ssl.log, with each flow where it ends, as Zeek does."""
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "conn.log").open("w") as conn, (folder / "ssl.log").open("w") as ssl:
            for log, path, fields in ((conn, "conn", CONN_FIELDS), (ssl, "ssl", SSL_FIELDS)):
                log.write(f"#separator \\x09\n#unset_field\t-\n#path\t{path}\n")
                print("#fields", *fields.split(), sep="\t", file=log)
            numbered = list(enumerate(sorted(self.flows)))
            for n, (time, *ends, _, _, _, _, name) in numbered:
                if name:
                    print(f"{time:.6f}", f"C{n:x}", *ends, "TLSv13", name, sep="\t", file=ssl)
            numbered.sort(key=lambda each: each[1][0] + each[1][6])
            for n, (time, *ends, protocol, seconds, sent, received, name) in numbered:
                state, answers = ("SF", 2 + received // 1_200) if received else ("S0", 0)
                cells = (protocol, "ssl" if name else "-", f"{seconds:.3f}", sent, received, state)
                packets = 1 + sent // 1_200, answers
                print(f"{time:.6f}", f"C{n:x}", *ends, *cells, *packets, sep="\t", file=conn)

    def _equipment(self) -> None:
        """Add what runs day and night."""
        always = START, at(N_DAYS, 0)
        for telephone in TELEPHONES:
            for time in self.every(5 * MINUTE, *always):
                self.flow(time, telephone, EXCHANGE, 5060, 900, 700, "udp", source_port=5060)
        for host in (*TELEPHONES, *PRINTERS, *FRIDGES, CAMERA, XRAY):
            for time in self.every(HOUR, *always):
                self.flow(time, host, DIRECTORY, 123, 48, 48, "udp")
            for time in self.every(12 * HOUR, *always):
                self.flow(time, host, ROUTER, 67, 300, 300, "udp", source_port=68)
        for printer in PRINTERS:
            for time in self.every(10 * MINUTE, *always):
                self.flow(time, printer, "224.0.0.251", 5353, 600, 0, "udp", source_port=5353)
                self.flow(time + 7, DIRECTORY, printer, 161, 90, 200, "udp")
            for time in self.every(DAY, *always):
                self.flow(time, printer, "15.72.30.8", 443, 9e3, 5e3, name="toner.printco.com")
        for fridge in FRIDGES:
            for time in self.every(5 * MINUTE, *always):
                cloud = f"18.{190 + int(time - START) // (3 * DAY)}.4.{self.random.randint(1, 6)}"
                self.flow(time, fridge, cloud, 8883, 1_900, 4_200, name="mqtt.coldchain.io")
        for time in self.every(30 * MINUTE, *always):
            self.flow(time, RECORDER, CAMERA, 554, 4e4, 2e8, seconds=30 * MINUTE)
        for time in self.now_and_then(4 * MINUTE, *always):
            self.flow(time, DIRECTORY, "9.9.9.9", 53, 45, 130, "udp")

    def _night(self, day: int) -> None:
        """Add the backups: the day's changes, and everything on Sundays."""
        size = 4e10 if (day + 2) % 7 == 6 else 8e8
        self.flow(at(day, 1), RECORDS, ARCHIVE, 445, size, size / 200, seconds=900)
        self._backup(at(day, 2), size)
        for server in (RECORDS, ARCHIVE):
            for time in self.every(15 * MINUTE, at(day, 0), at(day, 24)):
                self.flow(time, server, DIRECTORY, 389, 2_500, 6_000)

    def _backup(self, time: float, size: float) -> None:
        for part in range(8):
            when, name = time + part * MINUTE, "vault.backupco.com"
            self.flow(when, ARCHIVE, BACKUP, 443, size / 8, size / 4e3, seconds=55, name=name)

    def _working_day(self, day: int) -> None:
        uniform = self.random.uniform
        hours = at(day, 8), at(day, 17.5)
        for n, desk in enumerate(DESKS):
            if n < 5 or self.random.random() < 0.8:  # the others work part time
                self._desk(desk, day, at(day, uniform(7.4, 8.6)), at(day, uniform(16, 18.5)))
        for telephone in TELEPHONES:
            for time in self.now_and_then(40 * MINUTE, *hours):
                seconds = self.random.expovariate(1 / 200)
                relay = f"185.60.13.{self.random.randint(1, 12)}"
                port, size = 2 * self.random.randint(5_000, 10_000), seconds * 1e4
                self.flow(time, telephone, EXCHANGE, 5060, 3e3, 2e3, "udp", source_port=5060)
                self.flow(time + 4, telephone, relay, port, size, size, "udp", seconds)
        for time in self.now_and_then(35 * MINUTE, *hours):
            self.flow(time, XRAY, ARCHIVE, 104, 2e7, 3e4, seconds=6)
        for time in self.now_and_then(2 * HOUR, *hours):
            size, name = self.random.lognormvariate(13.5, 1), "smtp.mailco.com"
            self.flow(time, self.random.choice(PRINTERS), "40.99.1.2", 587, size, 6e3, name=name)
        for time in self.now_and_then(45 * MINUTE, *hours):
            guest = f"10.40.9.{self.random.randint(10, 250)}"
            self.flow(time, "0.0.0.0", "255.255.255.255", 67, 600, 0, "udp", source_port=68)
            self.flow(time + 1, guest, "224.0.0.251", 5353, 400, 0, "udp", source_port=5353)
            self.flow(time + 2, guest, "17.57.146.20", 5223, 5e3, 6e3, name="push.phoneco.com")
            self._browse(guest, ROUTER, time, time + uniform(10, 70) * MINUTE, 3 * MINUTE)

    def _desk(self, desk: str, day: int, start: float, end: float) -> None:
        self.flow(start, desk, ROUTER, 67, 300, 300, "udp", source_port=68)
        for time in self.every(90 * MINUTE, start, end):
            for port in (88, 135, 389, 445, 49_668):
                self.flow(time + self.random.random(), desk, DIRECTORY, port, 3e3, 5e3)
        for time in self.now_and_then(15 * MINUTE, start, end):
            groups = ("224.0.0.251", 5353), ("239.255.255.250", 1900), ("10.40.1.255", 137)
            self.flow(time, desk, *self.random.choice(groups), 350, 0, "udp")
        for time in self.now_and_then(4 * MINUTE, start, end):
            self.flow(time, desk, RECORDS, 1433, 2e4, self.random.lognormvariate(12, 1), seconds=20)
        for time in self.every(5 * MINUTE, start, end):
            self.flow(time, desk, "52.112.8.9", 443, 3e3, 7e3, name="presence.chatco.com")
        for time in self.now_and_then(80 * MINUTE, start, end):
            printer = PRINTERS[self.random.random() < 0.15]
            self.flow(time, desk, printer, 9100, self.random.lognormvariate(12.5, 1.2), 200)
        for time in self.now_and_then(3 * HOUR, start, end):
            self.flow(time, desk, ARCHIVE, 104, 2e4, 2e7, seconds=5)
            size, name = self.random.lognormvariate(13, 1.2), "outlook.mailco.com"
            self.flow(time + 90, desk, "40.99.1.7", 443, size, 3e4, name=name)
        if day == 14:  # patch day: from the maker, and from other desks
            for time in self.every(20, start + 600, start + 1_500, 0.8):
                self.flow(time, desk, "13.107.4.50", 80, 2e4, 2e7, seconds=15)
            for other in self.random.sample(DESKS, 3):
                if other != desk:
                    self.flow(start + 700, desk, other, 7680, 1e4, 5e7, seconds=60)
        self._browse(desk, DIRECTORY, start, end, 6 * MINUTE)

    def _browse(self, host: str, resolver: str, start: float, end: float, gap: float) -> None:
        for page in self.now_and_then(gap, start, end):
            for _ in range(self.random.randint(1, 7)):
                name, network = self.sites[int(len(self.sites) ** self.random.random()) - 1]
                time, address = page + self.random.uniform(0, 4), self.random.randint(1, 4)
                self.flow(time, host, resolver, 53, 40, 120, "udp")
                sizes = self.random.lognormvariate(8, 0.9), self.random.lognormvariate(10.5, 1.6)
                protocol = "udp" if self.random.random() < 0.2 else "tcp"
                seconds = self.random.expovariate(1 / 30)
                target = f"{network}.{address}"
                self.flow(time + 0.1, host, target, 443, *sizes, protocol, seconds, name)

    def _plant(
        self, name: str, hosts: tuple[str, ...], start: float, hours: float, peer: str = ""
    ) -> tuple[float, float]:
        self.attacks.append(Attack(name, hosts, start, start + hours * HOUR, peer))
        return start, start + hours * HOUR

    def _attacks(self) -> None:
        peer = "91.215.85.14"
        span = self._plant("a desk's HTTPS beacon", (DESKS[0],), at(8, 10), 6, peer)
        for time in self.every(90, *span, 0.25):
            self.flow(time, DESKS[0], peer, 443, 1_100, 1_800, name="cdn.fontsync.net")

        span = self._plant("a desk's DNS tunnel", (DESKS[1],), at(9, 13), 2, DIRECTORY)
        for time in self.now_and_then(3, *span):
            self.flow(time, DESKS[1], DIRECTORY, 53, 210, 330, "udp")

        peer = "45.134.20.7"
        span = self._plant("toll fraud by a telephone", (TELEPHONES[2],), at(10, 23), 3, peer)
        for time in self.now_and_then(4 * MINUTE, *span):
            self.flow(time, TELEPHONES[2], peer, 5060, 3e3, 2e3, "udp", source_port=5060)

        hosts = DESKS[2], RECORDS
        span = self._plant("a desk copies the records on a Sunday", hosts, at(11, 3), 0.7, "10.40")
        for time in self.every(MINUTE, *span, 0.3):
            self.flow(time, DESKS[2], RECORDS, 1433, 3e4, 6e7, seconds=50)

        span = self._plant("a printer looks for SSH", (PRINTERS[1],), at(12, 11), 2, "10.40.4.")
        for n, time in enumerate(self.every(2 * MINUTE, *span, 0.5)):
            self.flow(time, PRINTERS[1], f"10.40.4.{40 + n}", 22, 0, 0)

        peer = "179.43.160.9"
        span = self._plant("the X-ray unit uploads its images", (XRAY,), at(12, 15), 0.5, peer)
        for time in self.every(5 * MINUTE, *span):
            self.flow(time, XRAY, peer, 443, 5e7, 1e5, seconds=200)

        guest = "10.40.9.251"
        span = self._plant("a guest guesses RDP passwords", (guest, RECORDS), at(13, 10), 0.5, "10")
        for time in self.every(4, *span, 0.5):
            self.flow(time, guest, RECORDS, 3389, 1_500, 1_900, seconds=2)

        span = self._plant("the backup runs at noon", (ARCHIVE,), at(13, 12), 0.2, BACKUP)
        self._backup(span[0], 8e8)

        rogue, peer = "10.40.4.77", "167.99.3.3"
        span = self._plant("a rogue device among the equipment", (rogue,), at(13, 19), 8, peer)
        for time in self.every(20 * MINUTE, *span):
            self.flow(time, rogue, peer, 22, 6e3, 5e3, seconds=600)

        span = self._plant("a desk spreads over SMB", (DESKS[3],), at(15, 11), 0.2, "10.40.1.")
        for time, other in zip(self.every(40, *span), DESKS[4:] + DESKS[:3], strict=False):
            self.flow(time, DESKS[3], other, 445, 4e5, 2e4, seconds=8)

        peer = "203.0.113.80"
        span = self._plant("the camera floods", (CAMERA,), at(15, 14), 0.05, peer)
        for time in self.every(0.1, *span):
            self.flow(time, CAMERA, peer, 80, 0, 0)

        start, _ = self._plant("a fridge goes silent", (FRIDGES[0],), at(15, 16), 8)
        self.flows = [flow for flow in self.flows if flow[1] != FRIDGES[0] or flow[0] < start]


if __name__ == "__main__":
    Clinic(int(sys.argv[2]) if len(sys.argv) > 2 else 0).write(Path(sys.argv[1]))
