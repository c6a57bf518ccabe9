"""A gateway's pipeline on disk: a zip archive with one part for each device."""

import os
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.device import Device
from fedgrav.pipeline.pipeline import MAX_STATE_BYTES
from fedgrav.storage import codec
from fedgrav.storage.files import replacing

FORMAT = 2  # in the archive's comment; version 1 had none

_HEADING = b"fedgrav model "
_DAMAGE = ValueError, OSError, EOFError, RuntimeError, LookupError, zipfile.BadZipFile, zlib.error


class Writer:
    """Writes a pipeline as it stands now, a few devices at a time, so that scoring need not wait.

    A device must be written before it next changes. The file takes its name once none is `left`.
    After an OSError there is no file, and the writer is of no more use.
    """

    def __init__(self, pipeline: Pipeline, path: Path) -> None:
        self.left = {device.name: (n, device) for n, device in enumerate(pipeline.devices.values())}
        with ExitStack() as stack:
            self._file = stack.enter_context(replacing(path))
            self._archive = stack.enter_context(zipfile.ZipFile(self._file, "w"))
            self._archive.comment = _HEADING + b"%d" % FORMAT
            self._archive.writestr("pipeline", codec.encode(replace(pipeline, devices={})))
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


def read(path: Path) -> Pipeline:
    """Raises VersionError if the file is from a newer fedgrav, and ValueError if it is damaged."""
    try:
        with zipfile.ZipFile(path) as archive:
            if (found := int(archive.comment.removeprefix(_HEADING) or 1)) > FORMAT:
                raise codec.VersionError(path, found, FORMAT)
            names = archive.namelist()
            pipeline, *flows = (
                codec.decode(archive.read(name), Pipeline, MAX_STATE_BYTES)
                for name in (["sensors", "flows"] if "sensors" in names else ["pipeline"])
            )
            for number in range(len(names) - 1 - len(flows)):
                device = codec.decode(archive.read(f"device {number}"), Device, MAX_STATE_BYTES)
                pipeline.devices[device.name] = device
    except codec.VersionError as error:
        raise codec.VersionError(path, error.found, error.own) from None
    except _DAMAGE as error:
        raise ValueError(f"{path} cannot be read ({error})") from None
    return _joined(pipeline, *flows) if flows else pipeline


def _joined(pipeline: Pipeline, flows: Pipeline) -> Pipeline:
    """Version 1 had a second pipeline for flows, whose incidents were in the first one's log."""
    pipeline.flow_log, pipeline.n_rows = flows.flow_log, pipeline.n_rows + flows.n_rows
    log, monitors = pipeline.log, flows.flow_log.monitors if flows.flow_log else []
    for evidence in (monitor.evidence for monitor in monitors):
        for source, episode in list(evidence.episodes.items()):
            key = evidence.key(source)
            old = key._replace(owner=key.owner._replace(is_flow_log=False))
            if episode.draft:
                continue
            if source in pipeline.devices or old not in log.open:  # a sensor had the same name
                del evidence.episodes[source]
            else:
                log.open[key] = log.open.pop(old)
                log.open[key].owner = key.owner
    for incident in log.recent if monitors else ():
        if incident.device not in pipeline.devices:
            incident.owner = incident.owner._replace(is_flow_log=True)
    return pipeline
