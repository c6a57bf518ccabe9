"""What a federated gateway and a server cost, with real processes.

It needs a network namespace of its own; docs/benchmarks.md has the command.
"""

import os
import sys
import tempfile
import threading
import time
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.serialization import load_ssh_private_key
from flwr.app import Message
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree
from flwr.supercore.inflatable.inflatable_utils import pull_and_inflate_object_from_tree
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode.fleet_http_connection import http_request_response

from fedgrav import Detector
from fedgrav.deploy.bundle import Bundle
from fedgrav.deploy.fleet import Fleet
from fedgrav.federation.client.client import FederationClient
from fedgrav.federation.flower.client import envelope, payload
from fedgrav.federation.messages.fleet_model import FleetModel
from fedgrav.storage import codec
from tests.deploy.rig import Rig, descendants, until

ROUND_SECONDS = 60
POLL_SECONDS = 3  # a SuperNode's
KINDS, COLUMNS = 5, 40
PARTS = "flower.superlink", "nginx", "flwr-serverapp"


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_mb(pid, field="VmRSS"):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024e-6


def gateway(rig):
    """The memory of one gateway, after a dozen rounds."""
    site = rig.add("plant")
    rig.server.start()
    site.start()
    until(lambda: len(rig.history.contacts()) >= 12, 600)
    for name, pid in ("service", site.process.pid), ("SuperNode", site.child("relay")):
        print(f"{name}: {resident_mb(pid):.0f} MB, at most {resident_mb(pid, 'VmHWM'):.0f} MB")


def server(rig, n_gateways):
    """The server's CPU time over one round and the pause before it, and its memory."""
    sites = [_Site(seed) for seed in range(KINDS)]
    bundles = [Path(f"g{number}.bundle") for number in range(n_gateways)]
    for bundle in bundles:
        Fleet(Path("fleet")).add(bundle.stem, None, bundle)
    rig.server.start()
    until(lambda: rig.server.child("flwr-serverapp"))
    TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = 1
    for number, bundle in enumerate(bundles):
        node = partial(_emulate_node, Bundle.read(bundle), sites[number % KINDS])
        threading.Thread(target=node, daemon=True).start()
        time.sleep(POLL_SECONDS / n_gateways)

    def round_ended(number):
        return until(lambda: [one for one in rig.history.rounds() if one.number == number], 600)[0]

    def is_settled():
        (latest,) = rig.history.rounds(1)
        return latest.had_quorum and latest.model_round >= 3 and latest.number

    settled = until(is_settled, 900)  # the first rounds follow each other with no pause
    start, first = _usage(rig), time.monotonic()
    last = round_ended(settled + 1)
    used, seconds = _usage(rig) - start, time.monotonic() - first
    print(f"{last.answered} answered in {last.seconds:.0f} s, with {last.bytes_up:,} bytes")
    for part, own in zip(PARTS, used, strict=True):
        print(f"{part}: {own / seconds:.1%} of a core, from the end of one round to the next")
    pids = [rig.server.process.pid, *descendants(rig.server.process.pid)]
    print(f"all of the server's processes: {sum(map(resident_mb, pids)):.0f} MB")


def _usage(rig):
    processes = descendants(rig.server.process.pid).items()
    return np.array(
        [sum(cpu_seconds(p) for p, line in processes if part in line) for part in PARTS]
    )


class _Site:
    """Many emulated nodes share one gateway's real summaries."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        rows = rng.normal(size=(5000, 8)) @ np.random.default_rng(0).normal(size=(8, COLUMNS))
        self._detector = Detector(random_state=seed).fit(rows + rng.normal(0, 0.3, rows.shape))
        self._member, self._lock = FederationClient(seed), threading.Lock()
        self._answer = lru_cache(4)(self._summarise)

    def exchange(self, model):
        with self._lock:
            return self._answer(model)

    def _summarise(self, model):
        return codec.encode(
            self._member.exchange(codec.decode(model, FleetModel), [self._detector.online_])
        )


def _emulate_node(bundle, site):
    """Makes a SuperNode's requests through Flower's own client, without its 130 MB."""
    key = load_ssh_private_key(bundle.private_key.encode(), None)
    address, keys = bundle.server, (key, key.public_key())
    with http_request_response(address, False, bundle.authority.encode(), keys) as calls:
        _, receive, send, _, _, pull, push, confirm = calls
        while True:
            if not (received := receive()):
                time.sleep(POLL_SECONDS)
                continue
            run, tree = received[0].metadata.run_id, received[1]
            message = pull_and_inflate_object_from_tree(
                tree, partial(pull, run), partial(confirm, run), return_type=Message
            )
            message.metadata.__dict__["_message_id"] = tree.object_id
            content = envelope(site.exchange(payload(message)), gateway=bundle.name)
            reply = Message(content, reply_to=message)
            reply.metadata.__dict__["_message_id"] = reply.object_id
            wanted, session = send(reply, get_object_tree(reply), 0)
            for id_, part in get_all_nested_objects(reply).items():
                if id_ in wanted:
                    push(run, session, id_, part.deflate())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if len(sys.argv) > 1:
            server(rig := Rig(folder, ROUND_SECONDS), int(sys.argv[1]))
        else:
            gateway(rig := Rig(folder, 5))
        rig.server.kill()  # before its folder goes; the rest end with the namespace
    sys.stdout.flush()
    os._exit(0)  # Flower's own threads would try to reach the server for ever
