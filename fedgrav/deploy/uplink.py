"""`fedgrav gateway --join`: keeps a SuperNode alive. The gateway never waits for it."""

import logging
import random
import sys
import threading
from contextlib import closing
from pathlib import Path

from fedgrav.deploy.bundle import Bundle
from fedgrav.deploy.children import Child, keep_flower_home, program
from fedgrav.deploy.diagnosis import diagnose
from fedgrav.deploy.settings import RUN_SECONDS
from fedgrav.gateway.health import Health
from fedgrav.gateway.store.folder import Folder

PART = "server"
FIRST_RETRY, LAST_RETRY = 1.0, 20.0  # seconds
CHECK_SECONDS = 30
SETTLED_SECONDS = 20  # a SuperNode that is turned away ends sooner
MAX_FAILED_STARTS = 3  # in a row, before it is reported
MAX_AGE = 2 * RUN_SECONDS  # a SuperNode keeps a record of every message

_log = logging.getLogger(__name__)


class Uplink:
    """Raises ValueError if the bundle is of no use."""

    def __init__(self, bundle_file: Path) -> None:
        self._file, self._bundle = bundle_file.absolute(), Bundle.read(bundle_file)
        program("setpriv")
        if bundle_file.stat().st_mode & 0o004:
            _log.warning("any user can read the key in %s: run chmod 600 on it", bundle_file)

    def __call__(self, folder: Folder, health: Health, stopping: threading.Event) -> None:
        home = folder.private.absolute() / "flower"
        paths = str(self._file), str(folder.spool.absolute())
        command = [sys.executable, "-Pm", "fedgrav.deploy.relay", *paths]
        keep_flower_home(home)
        _log.info("joining the fleet at %s as %s", self._bundle.server, self._bundle.name)
        wait, failed_starts = 0.0, 0
        # The waits are uneven, so that a fleet does not come back all at once.
        while not stopping.wait(wait * random.uniform(0.5, 1)):
            wait = min(max(2 * wait, FIRST_RETRY), LAST_RETRY)
            if problem := diagnose(self._bundle):
                health.report(PART, problem)
                continue
            if failed_starts < MAX_FAILED_STARTS:
                health.clear(PART)
            try:
                with closing(Child(command, home / "supernode.log")) as node:
                    has_settled = self._watch(node, health, stopping)
            except OSError as error:
                health.report(PART, f"cannot start the SuperNode: {error}")
                continue
            wait, failed_starts = (FIRST_RETRY, 0) if has_settled else (wait, failed_starts + 1)
            if failed_starts >= MAX_FAILED_STARTS:
                health.report(
                    PART,
                    "the server knows this key, but the SuperNode does not get in; if this lasts, "
                    f"another gateway may be using the same bundle. Its log is {node.log}",
                )

    def _watch(self, node: Child, health: Health, stopping: threading.Event) -> bool:
        """Until the node ends or is old, and whether it got in. It rides out a dead link itself."""
        next_check = SETTLED_SECONDS
        while not (stopping.wait(0.5) or node.has_ended() or node.age > MAX_AGE):
            if node.age > next_check:
                next_check += CHECK_SECONDS
                if problem := diagnose(self._bundle):
                    health.report(PART, problem)
                else:
                    health.clear(PART)
        return next_check > SETTLED_SECONDS or stopping.is_set()
