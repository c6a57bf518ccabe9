"""Flower's SuperNode, with one installed ClientApp in place of its SuperExec.

The SuperExec would install and run whatever app the server sends, in a new process for each
message. Here the server's app is never installed, and tasks of any other kind are never claimed.
"""

import logging
import os
import secrets
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.serialization import load_ssh_private_key
from flwr.app import Error, Message
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode, SubStatus
from flwr.proto.fleet_pb2 import DeactivateNodeRequest
from flwr.proto.runtime_pb2 import AcquireTaskRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.superexec.run_superexec import _SUPEREXEC_AUTH_METHODS
from flwr.supernode.cli import flower_supernode
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

POLL_SECONDS = 1.0
NODE_ID = Path("node-id")  # as of the last message

_log = logging.getLogger(__name__)


def run_node(
    app: ClientApp, server: str, authority: str, key: str, port: int, node_config: str
) -> None:
    """Become `flower-supernode`. Its files go in the current folder, which must be private."""
    _sign_off(server, authority, key)
    secret = secrets.token_hex()
    files = {
        "root-certificates": authority,
        "auth-supernode-private-key": key,
        "superexec-auth-secret-file": secret,  # keeps other local users from its tasks
    }
    sys.argv = ["flower-supernode", f"--superlink={server}", f"--node-config={node_config}"]
    sys.argv += ["--isolation=process", f"--port={port}"]
    for option, text in files.items():
        Path(option).write_text(text)
        sys.argv.append(f"--{option}={option}")
    threading.Thread(target=_serve, args=(app, f"127.0.0.1:{port}", secret), daemon=True).start()
    flower_supernode()


def _sign_off(server: str, authority: str, key: str) -> None:
    """After a crash, the SuperLink would take the node for present and refuse it for a minute."""
    private = load_ssh_private_key(key.encode(), password=None)
    assert isinstance(private, EllipticCurvePrivateKey)
    proof = NodeAuthHttpInterceptor(private, private.public_key())
    with (
        suppress(FileNotFoundError, ValueError, httpx.HTTPError),  # it is not present, then
        FleetHttpClient.from_server_address(server, False, authority.encode(), [proof]) as fleet,
    ):
        fleet.DeactivateNode(DeactivateNodeRequest(node_id=int(NODE_ID.read_text())))


def _serve(app: ClientApp, address: str, secret: str) -> None:
    proof = SuperExecAuthHttpInterceptor(
        master_secret=secret.encode(), protected_methods=_SUPEREXEC_AUTH_METHODS
    )
    runtime = RuntimeHttpClient.from_server_address(address, True, None, [proof])
    request = AcquireTaskRequest(supported_task_types=[TaskType.CLIENT_APP])
    try:
        while True:
            time.sleep(POLL_SECONDS)
            try:
                token = runtime.AcquireTask(request).token
            except httpx.ConnectError:  # the SuperNode is starting or stopping
                continue
            if token:
                _answer(app, address, token)
    except Exception:
        # The SuperNode would wait for the answer, so have its supervisor start it again.
        _log.exception("the SuperNode could not take the server's message")
        os.kill(os.getpid(), signal.SIGTERM)


def _answer(app: ClientApp, address: str, token: str) -> None:
    proof = RuntimeTokenHttpInterceptor(token)
    with RuntimeHttpClient.from_server_address(address, True, None, [proof]) as runtime:
        message, context, _run, _servers_app = pull_task_input(runtime)
        NODE_ID.write_text(str(context.node_id))
        try:
            reply = app(message, context)
        except ValueError:
            error = Error(ErrorCode.LOAD_CLIENT_APP_EXCEPTION, "this gateway runs only fedgrav")
            reply = Message(error, reply_to=message)
        push_message(runtime, reply, context)
        push_task_output(runtime, context, SubStatus.COMPLETED, "")
