"""A real gateway and its dashboard, and what may lie between them and a browser."""

import re
import socket
import subprocess
import threading
from contextlib import suppress

from fedgrav.deploy.addresses import Address
from fedgrav.gateway import gateway_pb2 as pb
from fedgrav.gateway.control import Control
from tests.pipeline.plant import healthy
from tests.rig import FEDGRAV, Child, Gateway, free_port

COLUMN = "<b>bar</b>"
PERIOD = 60  # seconds: long enough that no device falls silent by itself during a test


class Dashboard(Child):
    def __init__(self, state, *options):
        self.port, log = free_port(), state.parent / "dashboard.log"
        listen = "--listen", f"127.0.0.1:{self.port}"
        super().__init__([*FEDGRAV, "dashboard", "--state", str(state), *listen, *options], log)

    def is_ready(self):
        return "Ctrl-C" in self.log[self._n_earlier :]

    @property
    def link(self):
        return re.findall(r"http://\S+", self.log)[-1]


class Plant(Gateway):
    def __init__(self, folder):
        super().__init__(folder)
        self._clocks = {}

    @property
    def control(self):
        return Control(self.state)

    def send(self, device, n_rows, shift=0, period=PERIOD):
        """The scores of the device's next rows."""
        first = self._clocks.get(device, 0)
        self._clocks[device] = first + n_rows
        rows = healthy(n_rows, first, names=("flow", COLUMN, "temp"))
        rows[COLUMN] += shift
        readings = [
            pb.Reading(device=device, time=1.7e9 + period * (first + k), numbers=row)
            for k, row in enumerate(rows.to_dict("records"))
        ]
        return [verdict.score for verdict in self.control.score(readings)]


class Link:
    """Relays to a port. While `is_up` is clear nothing passes, and no connection is told so."""

    def __init__(self, port):
        self.is_up, self._port = threading.Event(), port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address, self._sockets = Address(*self._listener.getsockname()), [self._listener]
        self.is_up.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.is_up.set()
        for one in self._sockets:
            with suppress(OSError), one:
                one.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = (
                    self._listener.accept()[0],
                    socket.create_connection(("127.0.0.1", self._port)),
                )
                self._sockets += ends
                for pair in ends, ends[::-1]:
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, target):
        with suppress(OSError):
            while data := source.recv(65_536):
                self.is_up.wait()
                target.sendall(data)
            self.is_up.wait()
            target.shutdown(socket.SHUT_WR)


class Proxy(Child):
    """nginx, with TLS, serving the dashboard on `port` under the path /plant/."""

    def __init__(self, program, folder, port):
        self.port = free_port()
        key, certificate, config = (folder / name for name in ("key", "certificate", "nginx.conf"))
        making = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout {key} -out"
        subprocess.run(
            [program("openssl"), *making.split(), certificate], check=True, capture_output=True
        )
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        config.write_text(
            f"""daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
            http {{
                access_log off; {"".join(f"{kind}_temp_path {folder};" for kind in kinds)}
                server {{
                    listen 127.0.0.1:{self.port} ssl;
                    ssl_certificate {certificate}; ssl_certificate_key {key};
                    location /plant/ {{ proxy_pass http://127.0.0.1:{port}/; }}
                }}
            }}"""
        )
        super().__init__(
            [program("nginx"), "-e", "stderr", "-c", str(config)], folder / "nginx.log"
        )

    def is_ready(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))
