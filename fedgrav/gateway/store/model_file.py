"""A brain on disk: a zip archive with one part for each device."""

import os
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from fedgrav.gateway.state import Brain
from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.device import Device
from fedgrav.pipeline.pipeline import MAX_STATE_BYTES
from fedgrav.storage import codec
from fedgrav.storage.files import replacing

_DAMAGE = ValueError, OSError, EOFError, RuntimeError, LookupError, zipfile.BadZipFile, zlib.error


class Writer:
    """Writes a brain as it stands now, a few devices at a time, so that scoring need not wait.

    A device must be written before it next changes. The file takes its name once none is `left`.
    After an OSError there is no file, and the writer is of no more use.
    """

    def __init__(self, brain: Brain, path: Path) -> None:
        sensors, flows = brain.sensors, brain.flows
        self.left = {device.name: (n, device) for n, device in enumerate(sensors.devices.values())}
        with ExitStack() as stack:
            self._file = stack.enter_context(replacing(path))
            self._archive = stack.enter_context(zipfile.ZipFile(self._file, "w"))
            self._archive.writestr("sensors", codec.encode(replace(sensors, devices={})))
            own = Pipeline(flows.settings, flows.devices, n_rows=flows.n_rows)
            self._archive.writestr("flows", codec.encode(own))
            self._open = stack.pop_all()

    def write(self, names: Iterable[str]) -> None:
        """Write those of the devices that are left."""
        with self._open:
            due = [self.left.pop(name) for name in list(names) if name in self.left]
            for number, device in due:
                self._archive.writestr(f"device {number}", codec.encode(device))
            if due:
                os.fsync(self._file.fileno())  # or the last call would wait for all of it
            if self.left:
                self._open = self._open.pop_all()


def read(path: Path) -> Brain:
    """Raises ValueError if the file is damaged."""
    try:
        with zipfile.ZipFile(path) as archive:
            sensors, flows = (
                codec.decode(archive.read(name), Pipeline, MAX_STATE_BYTES)
                for name in ("sensors", "flows")
            )
            for number in range(len(archive.namelist()) - 2):
                device = codec.decode(archive.read(f"device {number}"), Device, MAX_STATE_BYTES)
                sensors.devices[device.name] = device
    except _DAMAGE as error:
        raise ValueError(f"{path} cannot be read ({error})") from None
    return Brain(sensors, flows)
