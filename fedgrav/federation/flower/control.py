"""The SuperLink's control and runtime APIs: who may connect, and which runs go on."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import httpx
from flwr.cli.build import build_fab_from_disk
from flwr.common.constant import Status
from flwr.proto import control_pb2 as requests
from flwr.proto.fab_pb2 import Fab
from flwr.proto.runtime_pb2 import AcquireTaskRequest
from flwr.supercore.constant import NodeStatus, TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.interceptors import SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.superexec.run_superexec import _SUPEREXEC_AUTH_METHODS


class Control:
    """Each call raises ConnectionError if the SuperLink does not serve it."""

    def __init__(self, address: str, authority: str) -> None:
        self._client = ControlHttpClient.from_server_address(address, False, authority.encode(), [])

    def enrol(self, names: Mapping[str, str]) -> None:
        """Admit these public keys, each under its name, and no others."""
        with _served():
            nodes = self._client.ListNodes(requests.ListNodesRequest()).nodes_info
            known = {n.public_key.decode(): n for n in nodes if n.status != NodeStatus.UNREGISTERED}
            for key in known.keys() - names.keys():
                leaver = requests.UnregisterNodeRequest(node_id=known[key].node_id)
                self._client.UnregisterNode(leaver)
            for key in names.keys() - known.keys():
                joiner = requests.RegisterNodeRequest(public_key=key.encode(), name=names[key])
                self._client.RegisterNode(joiner)

    def start(self, app: Path) -> int:
        """Do as `flwr run` does, and return the run's id."""
        with _served():
            request = requests.StartRunRequest(fab=Fab(content=build_fab_from_disk(app)))
            return self._client.StartRun(request).run_id

    def outcome(self, run: int) -> str | None:
        """How a run ended, or None while it goes on."""
        with _served():
            status = (
                self._client.ListRuns(requests.ListRunsRequest(run_id=run)).run_dict[run].status
            )
        has_ended = status.status == Status.FINISHED
        return f"{status.sub_status} {status.details}".strip() if has_ended else None

    def close(self) -> None:
        self._client.close()


class ServerTasks:
    """Claims the ServerApps that wait to be started, as Flower's SuperExec would."""

    def __init__(self, address: str, authority: str, secret: str) -> None:
        proof = SuperExecAuthHttpInterceptor(
            master_secret=secret.encode(), protected_methods=_SUPEREXEC_AUTH_METHODS
        )
        self._client = RuntimeHttpClient.from_server_address(
            address, False, authority.encode(), [proof]
        )

    def claim(self) -> str:
        """The next one's token, or none. Raises ConnectionError as `Control` does."""
        with _served():
            request = AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])
            return self._client.AcquireTask(request).token

    def close(self) -> None:
        self._client.close()


@contextmanager
def _served() -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        # The text of a refusal quotes the address, which holds the secret.
        cause = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else error
        raise ConnectionError(f"the SuperLink did not serve a request: {cause}") from None
