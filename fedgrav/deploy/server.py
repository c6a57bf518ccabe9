"""`fedgrav server`: keeps Flower's processes and one run alive, and logs each round."""

import logging
import shutil
import signal
import time
from contextlib import ExitStack, suppress

from fedgrav.deploy import metrics
from fedgrav.deploy.children import keep_flower_home, program
from fedgrav.deploy.fleet import Fleet
from fedgrav.deploy.flower_processes import FlowerProcesses
from fedgrav.deploy.history import Round, ServerHistory
from fedgrav.deploy.nginx import check_nginx
from fedgrav.deploy.settings import RUN_SECONDS, Settings
from fedgrav.gateway.store.folder import locked

TICK_SECONDS = 1.0
RETRY_SECONDS = 3.0
START_SECONDS = 120
PORT_TRIES = 4

_log = logging.getLogger(__name__)


def serve(fleet: Fleet) -> None:
    """Until SIGTERM or SIGINT. Raises ValueError or OSError if it cannot start."""
    settings = fleet.settings()
    with locked(fleet.root / "server.lock", f"another server is running on {fleet.root}"):
        ServerHistory(fleet.root).check_versions()
        keep_flower_home(fleet.flower)
        check_nginx()
        program("setpriv")
        _check_ports(fleet, settings)
        fleet.certify(settings.public)
        if settings.metrics_address:
            metrics.serve(settings.metrics_address, ServerHistory(fleet.root))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            _Supervisor(fleet, settings).run()
        except KeyboardInterrupt:
            _log.info("stopped")


def _check_ports(fleet: Fleet, settings: Settings) -> None:
    """A killed server's nginx may take a moment to let go of its port."""
    for _ in range(PORT_TRIES):
        with suppress(ValueError), settings.listen_address.listen(""):
            break
        time.sleep(TICK_SECONDS)
    listen_key = "listen" if settings.listen else "address"
    for key, address in (
        (listen_key, settings.listen_address),
        ("metrics", settings.metrics_address),
    ):
        if address:
            address.listen(f"`{key}` in {fleet.config}").close()


class _Supervisor:
    def __init__(self, fleet: Fleet, settings: Settings) -> None:
        self._fleet, self._settings, self._history = fleet, settings, ServerHistory(fleet.root)
        self._logged = self._history.last_round()
        self._progress = time.monotonic()
        self._enrolment_time, self._names = -1.0, dict[str, str]()

    def run(self) -> None:
        while True:
            shutil.rmtree(self._fleet.apps, ignore_errors=True)
            try:
                with ExitStack() as stack:
                    self._keep_running(FlowerProcesses(self._fleet, self._settings, stack))
            except ConnectionError as error:
                _log.error("%s; starting Flower again", error)
                time.sleep(RETRY_SECONDS)

    def _keep_running(self, flower: FlowerProcesses) -> None:
        """Returns between two runs, once the SuperLink is old enough to be renewed."""
        self._wait_for(flower)
        _log.info(
            "listening on %s for %d gateways", self._settings.listen_address, len(self._names)
        )
        while flower.age < RUN_SECONDS:
            run, self._progress = flower.submit(), time.monotonic()
            while not (outcome := flower.control.outcome(run)):
                time.sleep(TICK_SECONDS)
                flower.check()
                flower.admit(self._enrolled())
                flower.start_waiting_app()
                self._log_rounds()
                if time.monotonic() - self._progress > self._settings.overdue_seconds:
                    raise ConnectionError("no round has ended for too long")
            level = logging.INFO if outcome == "completed" else logging.ERROR
            _log.log(level, "the run has ended (%s); submitting it again", outcome)
            time.sleep(RETRY_SECONDS)

    def _wait_for(self, flower: FlowerProcesses) -> None:
        while True:
            flower.check()
            try:
                return flower.admit(self._enrolled())
            except ConnectionError:
                if flower.age > START_SECONDS:
                    raise
                time.sleep(TICK_SECONDS / 4)

    def _enrolled(self) -> dict[str, str]:
        """Names by public key. A file's time is coarse, so a recent one proves nothing."""
        changed = self._fleet.gateways.stat().st_mtime
        if changed != self._enrolment_time or abs(time.time() - changed) < 3 * TICK_SECONDS:
            self._enrolment_time = changed
            self._names = {one.public_key: name for name, one in self._fleet.enrolled().items()}
        return self._names

    def _log_rounds(self) -> None:
        for latest in self._history.rounds(8):
            if not self._logged or latest.number > self._logged.number:
                _log_round(latest, self._logged, len(self._names))
                self._logged, self._progress = latest, time.monotonic()


def _log_round(latest: Round, before: Round | None, n_enrolled: int) -> None:
    """One line for a round, and one for each trouble that is new."""
    verdict = "" if latest.had_quorum else ", too few to move the model on"
    _log.info("round %d: %d of %d answered%s", latest.number, latest.answered, n_enrolled, verdict)
    if latest.note:
        _log.error("%s", latest.note)
    for name, why in latest.failures.items():
        if not before or before.failures.get(name) != why:
            _log.warning("%s: %r", name, why)  # it may quote what the gateway sent
    for name in sorted(latest.suspects.keys() - (before.suspects if before else {}).keys()):
        _log.warning("%s is suspect: %r", name, latest.suspects[name])
