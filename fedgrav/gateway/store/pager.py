"""Keeps a gateway within its memory budget, by moving devices to disk and back."""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import accumulate, takewhile
from pathlib import Path

from fedgrav.gateway.health import Health, log
from fedgrav.gateway.store.budget import STEP_BYTES, Budget, malloc_trim
from fedgrav.gateway.store.device_files import DeviceFiles, Place
from fedgrav.pipeline.device import Device
from fedgrav.text import counted

PART = "memory"
WORKING_COPIES = 4  # of a device, which reading, refitting or writing it may take at once
CHECK_SECONDS, READ_SECONDS = 0.005, 0.1


class Pager:
    """`places` has each device's last version on disk, and `is_full` says that no new one fits.

    `before_change` is told of the devices that are about to change. `unread` names those that may
    not have been read since the start, for which scoring does not wait.
    """

    def __init__(self, folder: Path, budget: Budget, health: Health) -> None:
        self.files, self._budget, self._health = DeviceFiles(folder), budget, health
        self.places: dict[str, Place] = {}
        self.is_full = False
        self.unread: list[str] = []
        self.before_change: Callable[[list[str]], None] = lambda _: None
        self._in_memory: dict[str, Device] = {}
        self._changed: set[str] = set()
        self._next_check, self._turn = 0.0, 0

    def fetch(self, devices: Sequence[Device]) -> list[Device]:
        """See `pipeline.Pager`."""
        named = {device.name: device for device in devices}
        self.before_change(list(named))
        away = [device for device in devices if device.on_disk]
        if away or time.monotonic() > self._next_check:
            self._make_room(self._room_for(devices), kept=named)
        lost = [device for device in away if not self._read(device)]
        for device in lost:
            log.error("what %r had learnt is damaged on disk, so it warms up again", device.name)
            device.load_from(Device.named(device.name))
            del self.places[device.name]
        self._in_memory |= named
        self._changed |= named.keys()
        return lost

    def read_some(self, devices: Mapping[str, Device]) -> None:
        """Bring in the next of the `unread` devices for a moment, as far as there is room."""
        end = time.thread_time() + READ_SECONDS
        while self.unread and time.thread_time() < end:
            device = devices.get(self.unread.pop())
            if not (device and device.on_disk):
                continue
            if self._budget.excess(self._room_for([device]) + 2 * STEP_BYTES) < 0:
                self._read(device)  # a damaged one stays on disk, until it is needed

    def save(self, device: Device) -> Place:
        """The place of the device as it is now, which is written if need be."""
        if device.name in self._changed:
            self.places[device.name] = self.files.write(device, self.places.get(device.name))
            self._changed.remove(device.name)
        return self.places[device.name]

    def keep_only(self, names: Collection[str]) -> None:
        """Forget all other devices."""
        self.places = {name: place for name, place in self.places.items() if name in names}
        self._in_memory = {name: one for name, one in self._in_memory.items() if name in names}
        self._changed &= self._in_memory.keys()

    def next_for_exchange(self, devices: Mapping[str, Device]) -> tuple[str, ...] | None:
        """The devices for an exchange with the fleet: None for all, or the next few that fit."""
        if not any(device.on_disk for device in devices.values()):
            return None
        room = (sum(map(self._size, self._in_memory)) - self._budget.excess()) / 2
        names = [*devices][self._turn :] + [*devices][: self._turn]
        n_fitting = len([*takewhile(lambda size: size <= room, accumulate(map(self._size, names)))])
        self._turn = (self._turn + max(n_fitting, 1)) % len(names)
        return tuple(names[: max(n_fitting, 1)])

    def check(self) -> None:
        """Get within the budget, or else refuse new devices until that can be done."""
        malloc_trim(0)
        cause = self._make_room(0, kept=())
        if not cause and self._budget.excess() > 0:
            cause = "even with every device on disk; raise --memory"
        self.is_full = bool(cause)
        if cause:
            limit = f"the budget of {self._budget.megabytes:,} MB is used up"
            self._health.report(PART, f"new devices are refused, since {limit}, {cause}")
        else:
            self._health.clear(PART)

    def notices(self, devices: Collection[Device]) -> list[str]:
        if self.unread or not (n_away := sum(bool(device.on_disk) for device in devices)):
            return []
        return [
            f"{PART}: {n_away:,} of {counted(len(devices), 'device')} wait on disk, to keep within"
            f" {self._budget.megabytes:,} MB; their readings take longer"
        ]

    def _make_room(self, wanted: int, kept: Collection[str]) -> str:
        """Put devices on disk, first those that will report last. Gives any obstacle, in words."""
        self._next_check = time.monotonic() + CHECK_SECONDS
        if self._budget.excess(wanted) <= 0:
            return ""
        others = [device for name, device in self._in_memory.items() if name not in kept]
        now = max((device.heartbeat.heard or 0 for device in self._in_memory.values()), default=0)
        others.sort(key=lambda device: _wait_for_next(device, now))
        try:
            while True:  # a device's size is only near what it frees
                malloc_trim(0)
                if not others or (excess := self._budget.excess(wanted + STEP_BYTES)) <= 0:
                    return ""
                while others and excess > -STEP_BYTES:
                    excess -= self.save(device := others.pop()).size
                    self._in_memory.pop(device.name).unload()
        except OSError as error:
            return f"and devices cannot be put on disk ({error.strerror})"

    def _read(self, device: Device) -> bool:
        try:
            device.load_from(self.files.read(self.places[device.name]))
        except (OSError, ValueError) as error:
            if isinstance(error, FileNotFoundError) or type(error) is ValueError:
                return False
            # It may be sound, so the gateway must stop and lose nothing.
            raise MemoryError("a device cannot be brought back from disk") from error
        self._in_memory[device.name] = device
        return True

    def _room_for(self, devices: Sequence[Device]) -> int:
        largest = max((self._size(device.name) for device in devices), default=0)
        return (
            sum(self._size(one.name) for one in devices if one.on_disk) + WORKING_COPIES * largest
        )

    def _size(self, name: str) -> int:
        return self.places[name].size if name in self.places else 0


def _wait_for_next(device: Device, now: float) -> float:
    """The seconds until it is likely to report. One that is overdue is taken to stay as long again.

    Of devices that report in turn, the last to report goes first. To let the least recent go
    would send each one to disk just before it is needed.
    """
    heartbeat = device.heartbeat
    period = 0.0 if math.isnan(heartbeat.period) else heartbeat.period
    return abs(period - (now - (heartbeat.heard or 0)))
