"""From a packet capture to its incidents, and a firewall rule for each.

python capture_to_incident.py [CAPTURE]

With no capture it writes office.pcap: three hours of five devices, one of which is taken over.
`fedgrav detect office.pcap` shows the same incidents as a table.
"""

import random
import sys
from pathlib import Path
from socket import inet_aton

import dpkt  # comes with nfstream
from dpkt.tcp import TH_ACK, TH_FIN, TH_SYN

from fedgrav.hosts.wording import advice
from fedgrav.pipeline import Pipeline, Settings
from fedgrav.pipeline.wording import describe
from fedgrav.sources import open_source

START, HOUR = 1_772_442_000, 3_600


def packet(source, destination, flags, n_bytes=0):
    tcp = dpkt.tcp.TCP(sport=source[1], dport=destination[1], flags=flags, data=bytes(n_bytes))
    ip = dpkt.ip.IP(src=inet_aton(source[0]), dst=inet_aton(destination[0]), p=6, data=tcp)
    return bytes(dpkt.ethernet.Ethernet(data=ip))


def connection(time, host, server, is_answered=True):
    client = host, random.randrange(32_768, 61_000)
    packets = [packet(client, server, TH_SYN)]
    if is_answered:
        packets += [
            packet(server, client, TH_SYN | TH_ACK),
            packet(client, server, TH_ACK, random.randrange(300, 400)),
            packet(server, client, TH_ACK | TH_FIN, random.randrange(900, 1_200)),
        ]
    return [(START + time + n / 50, one) for n, one in enumerate(packets)]


def write_capture(path):
    random.seed(0)
    packets = []
    for n in range(5):
        for time in range(n, 3 * HOUR, 60):
            packets += connection(time, f"192.168.1.{10 + n}", ("192.0.2.10", 443))
    for time in range(2 * HOUR, 3 * HOUR, 45):
        packets += connection(time + random.uniform(0, 9), "192.168.1.12", ("203.0.113.7", 4444))
    for n in range(1, 255):
        packets += connection(2.5 * HOUR + n / 5, "192.168.1.12", (f"192.168.2.{n}", 23), False)
    with Path(path).open("wb") as file:
        dpkt.pcap.Writer(file).writepkts(sorted(packets))
    return path


# A host learns for a day by default, which is longer than most captures.
pipeline = Pipeline(Settings(flows=True, learning=HOUR))
for batch in open_source(sys.argv[1] if sys.argv[1:] else write_capture("office.pcap")):
    pipeline.feed(batch)

for incident in pipeline.incidents():
    print(f"{incident.device}: {describe(incident)[0]}")
    if incident.traffic:
        print("   ", advice(incident.device, incident.traffic))
