"""A gateway's pipeline at one moment, as a zip archive. Of a device it has only the place.

Each host is an entry of its own, since to encode all at once would double their memory.
"""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from fedgrav.gateway.store import migrations
from fedgrav.gateway.store.device_files import Place
from fedgrav.gateway.store.pager import Pager
from fedgrav.hosts.host import Host
from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.device import Device
from fedgrav.pipeline.pipeline import MAX_STATE_BYTES
from fedgrav.storage import codec
from fedgrav.storage.files import replacing

FORMAT = 2  # in the archive's comment; version 1 had none

_HEADING = b"fedgrav model "
_DAMAGE = ValueError, OSError, EOFError, RuntimeError, LookupError, zipfile.BadZipFile, zlib.error


@dataclass
class Places:
    by_device: dict[str, Place]


class Writer:
    """Writes a pipeline as it stands now, a few devices at a time, so that scoring need not wait.

    A device must be written before it next changes. The file appears once none is `left`.
    """

    def __init__(self, pipeline: Pipeline, pager: Pager, path: Path) -> None:
        self.left, self._pager, self._path = dict(pipeline.devices), pager, path
        outlines = {name: device.outlined() for name, device in self.left.items()}
        network = replace(pipeline.network, site=replace(pipeline.network.site, hosts={}))
        self._pipeline = codec.encode(replace(pipeline, devices=outlines, network=network))
        self._hosts = list(map(codec.encode, pipeline.network.hosts.values()))
        self._places: dict[str, Place] = {}

    def write(self, names: Iterable[str]) -> None:
        """Write those of the devices that are left."""
        for name in self.left.keys() & names:
            self._places[name] = self._pager.save(self.left.pop(name))
        if self.left:
            return
        self._pager.files.sync()
        with replacing(self._path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.comment = _HEADING + b"%d" % FORMAT
            archive.writestr("pipeline", self._pipeline)
            archive.writestr("places", codec.encode(Places(self._places)))
            for number, host in enumerate(self._hosts):
                archive.writestr(f"host {number}", host)


def read(path: Path, pager: Pager) -> Pipeline:
    """The pipeline, with its devices on disk, where the `pager` will find them.

    Raises VersionError if the file is from a newer fedgrav, and ValueError if it is damaged.
    """
    with _opened(path) as archive:
        names, pager.places = archive.namelist(), _places(archive)
        pager.keep_only(pager.places)  # none from a newer file that proved damaged
        pipeline, *flows = (
            codec.decode(archive.read(name), Pipeline, MAX_STATE_BYTES)
            for name in (["sensors", "flows"] if "sensors" in names else ["pipeline"])
        )
        for name in names:
            if name.startswith("host "):
                host = codec.decode(archive.read(name), Host)
                pipeline.network.hosts[host.address] = host
        for number in range(sum(name.startswith("device ") for name in names)):  # of version 1
            device = codec.decode(archive.read(f"device {number}"), Device, MAX_STATE_BYTES)
            pipeline.devices[device.name] = device
            pager.fetch([device])
    return migrations.joined(pipeline, *flows) if flows else pipeline


def device_files(path: Path) -> set[int]:
    """Those that a model file needs. Raises as `read` does."""
    with _opened(path) as archive:
        return {place.file for place in _places(archive).values()}


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            if (found := int(archive.comment.removeprefix(_HEADING) or 1)) > FORMAT:
                raise codec.VersionError(path, found, FORMAT)
            yield archive
    except codec.VersionError as error:
        raise codec.VersionError(path, error.found, error.own) from None
    except _DAMAGE as error:
        raise ValueError(f"{path} cannot be read ({error})") from None


def _places(archive: zipfile.ZipFile) -> dict[str, Place]:
    return codec.decode(archive.read("places"), Places).by_device if archive.comment else {}
