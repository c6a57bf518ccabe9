"""nginx, the only part of the server that the network can reach.

The SuperLink serves all its APIs on one port, so only the routes that a SuperNode needs are passed
on, and only for enrolled keys.
"""

import math
import subprocess
from collections.abc import Collection
from pathlib import Path

from fedgrav.deploy.addresses import Address
from fedgrav.deploy.bundle import CHECK_ROUTE, KEY_HEADER, key_header
from fedgrav.deploy.children import program
from fedgrav.deploy.files import write_private
from fedgrav.deploy.fleet import Fleet
from fedgrav.deploy.settings import Settings

FLEET_ROUTES = (
    *("activate-node", "deactivate-node", "send-node-heartbeat", "get-run", "get-fab"),
    *("push-messages", "pull-object", "push-object", "confirm-message-received"),
)

# An idle SuperNode polls every 3 s, which is most of a SuperLink's work, so nginx holds polls back.
POLLS_A_SECOND = 30  # of the whole fleet
LONGEST_HOLD = 20  # seconds; a SuperNode gives up after 30

# Paths are relative to nginx's folder, so that the fleet's own path needs no quoting.
_CONFIG = """\
# Written by `fedgrav server`, which overwrites any change.
daemon off;
pid nginx.pid;
error_log stderr crit;
worker_rlimit_nofile 16384;
worker_shutdown_timeout 30s;
events {{ worker_connections 8192; }}

http {{
    access_log off;
    server_tokens off;

    # Bodies are held in memory, since a worker may be another user who cannot write here.
    client_max_body_size 8m;
    client_body_buffer_size 8m;
    proxy_max_temp_file_size 0;
{temporary_paths}

    map_hash_bucket_size 2048;
    map_hash_max_size 65536;
    map $http_{header} $is_unknown_key {{
        default 1;
{keys}
    }}

    limit_req_zone $http_{header} zone=polls:16m rate={polls_a_minute}r/m;

    upstream superlink {{
        server {superlink};
        keepalive 32;
        keepalive_timeout 3s;  # before the SuperLink would hang up
    }}

    server {{
        listen {listen} ssl{dual_stack};
        ssl_protocols TLSv1.3;
        ssl_certificate ../server.crt;
        ssl_certificate_key ../server.key;

        proxy_http_version 1.1;
        proxy_set_header Connection "";
        proxy_ssl_verify on;
        proxy_ssl_name localhost;
        proxy_ssl_trusted_certificate ../ca.crt;

        if ($is_unknown_key) {{ return 401; }}
        location / {{ return 404; }}
        location = {check_route} {{ return 204; }}
        location = /v1/fleet/pull-messages {{
            limit_req zone=polls burst=2;
            proxy_pass https://superlink/v1/fleet/pull-messages;
        }}
{routes}
    }}
}}
"""


def check_nginx() -> None:
    """Raise ValueError if nginx is missing, or was built without a module that is needed."""
    built = subprocess.run([program("nginx"), "-V"], capture_output=True, text=True).stderr
    if "--without-http_limit_req_module" in built:
        raise ValueError(
            "this nginx was built without the limit_req module, as nginx-light is on some systems;"
            " install the package nginx or nginx-core in its place"
        )


def configure(
    fleet: Fleet, settings: Settings, superlink: Address, public_keys: Collection[str]
) -> Path:
    """Write nginx's configuration."""
    hold = min(max(len(public_keys), 1) / POLLS_A_SECOND, LONGEST_HOLD, settings.round_seconds / 5)
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    # With a path after the upstream, nginx sends that path, and never the client's own spelling.
    route = "        location = /v1/fleet/{0} {{ proxy_pass https://superlink/v1/fleet/{0}; }}"
    config = _CONFIG.format(
        temporary_paths="\n".join(f"    {kind}_temp_path unused;" for kind in kinds),
        header=KEY_HEADER.replace("-", "_"),
        keys="\n".join(f'        "{key_header(key)}" 0;' for key in public_keys),
        superlink=superlink,
        polls_a_minute=math.ceil(60 / hold),
        listen=settings.listen_address,
        dual_stack=" ipv6only=off" if settings.listen_address.host == "::" else "",
        check_route=CHECK_ROUTE,
        routes="\n".join(map(route.format, FLEET_ROUTES)),
    )
    fleet.nginx.mkdir(0o700, exist_ok=True)
    return write_private(fleet.nginx / "nginx.conf", config)
