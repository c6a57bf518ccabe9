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
from collections.abc import Sequence
from pathlib import Path

import httpx
from flwr.app import Error, Message
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode, SubStatus
from flwr.proto.runtime_pb2 import AcquireTaskRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.superexec.run_superexec import _SUPEREXEC_AUTH_METHODS
from flwr.supernode.cli import flower_supernode
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

POLL_SECONDS = 1.0

_log = logging.getLogger(__name__)


def run_node(app: ClientApp, options: Sequence[str], port: int, secret_file: Path) -> None:
    """Become `flower-supernode OPTIONS`. The secret keeps other local users from its tasks."""
    secret = secrets.token_bytes()
    secret_file.write_bytes(secret)
    threading.Thread(target=_serve, args=(app, f"127.0.0.1:{port}", secret), daemon=True).start()
    sys.argv = ["flower-supernode", *options, "--isolation", "process", "--port", str(port)]
    sys.argv += ["--superexec-auth-secret-file", str(secret_file)]
    flower_supernode()


def _serve(app: ClientApp, address: str, secret: bytes) -> None:
    proof = SuperExecAuthHttpInterceptor(
        master_secret=secret, protected_methods=_SUPEREXEC_AUTH_METHODS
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
        try:
            reply = app(message, context)
        except ValueError:
            error = Error(ErrorCode.LOAD_CLIENT_APP_EXCEPTION, "this gateway runs only fedgrav")
            reply = Message(error, reply_to=message)
        push_message(runtime, reply, context)
        push_task_output(runtime, context, SubStatus.COMPLETED, "")
