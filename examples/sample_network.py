"""Writes conn.log: three days of six devices as Zeek logs them, with three things to find."""

import random
from pathlib import Path

START, HOUR, DAY = 1_772_409_600, 3_600, 86_400
FIELDS = "ts uid id.orig_h id.resp_h id.resp_p proto orig_bytes resp_bytes conn_state"
random.seed(0)
flows = []


def call(times, host, peer, port, sent, received):
    for time in times:
        sizes = [round(size * random.uniform(0.9, 1.1)) for size in (sent, received)]
        state = "SF" if received else "S0"
        flows.append((START + time + random.randrange(9), host, peer, port, "tcp", *sizes, state))


for n in range(11, 17):  # each reports to its cloud and to the site's broker
    call(range(n, 3 * DAY, 600), f"192.168.1.{n}", "192.0.2.10", 443, 900, 3_000)
    call(range(n, 3 * DAY, 900), f"192.168.1.{n}", "192.168.1.2", 1883, 300, 100)

call([DAY + 22 * HOUR], "192.168.1.11", "192.168.1.3", 873, 2e8, 1e5)  # a new backup
call(range(2 * DAY + 9 * HOUR, 3 * DAY, 120), "192.168.1.12", "203.0.113.7", 4444, 400, 200)
for n in range(1, 101):  # and then that device looks for others
    call([2 * DAY + 14 * HOUR + 5 * n], "192.168.1.12", f"192.168.2.{n}", 23, 0, 0)

with Path("conn.log").open("w") as log:
    print("#separator \\x09\n#fields", *FIELDS.split(), sep="\t", file=log)
    for number, (time, *cells) in enumerate(sorted(flows)):
        print(time, f"C{number}", *cells, sep="\t", file=log)
