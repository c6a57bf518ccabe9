"""Devices that are still warming up, and can score at once with the field of like devices."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from fedgrav.features.profile import Profile
from fedgrav.pipeline.device import Device
from fedgrav.pipeline.monitor import Context
from fedgrav.pipeline.rows import Sample


def waiting_profiles(devices: Iterable[Device], context: Context) -> Counter[Profile]:
    """How many devices are warming up, for each profile whose fleet model would serve them."""
    return Counter(filter(None, (_awaited_profile(device, context) for device in devices)))


def start_newcomers(devices: Iterable[Device], context: Context) -> None:
    """Cut short the warm-up of each device whose rows so far are like those of some kind."""
    for device in devices:
        if (profile := _awaited_profile(device, context)) and context.member.views(profile):
            monitor = device.monitors[0]
            if monitor.join_fleet(profile, Sample.join(monitor.history.parts), context):
                monitor.learn(monitor.history.drain(), context)


def _awaited_profile(device: Device, context: Context) -> Profile | None:
    monitor, heartbeat = device.monitors[0], device.heartbeat
    history = monitor.history
    if monitor.names or not history.parts or (history.is_taught and not history.needed):
        return None
    timed = not np.isnan(heartbeat.clock)
    return monitor.profile_for(history.parts[-1], timed, heartbeat.period, context)
