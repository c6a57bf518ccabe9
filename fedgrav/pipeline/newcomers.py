"""Devices that are still warming up when the fleet's model comes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from fedgrav.features.profile import Profile
from fedgrav.federation.messages.summary import MAX_PROFILES, ProfileSummary, Summary
from fedgrav.pipeline.device import Device
from fedgrav.pipeline.monitor import Context


def welcome(devices: Iterable[Device], summary: Summary, context: Context) -> Summary:
    """Each takes the fleet's model for its kind, or else has the summary ask for it."""
    shares = context.member.shares
    known = {replace(share.profile, window=0) for share in shares if share.published}
    wanted: Counter[Profile] = Counter()
    for monitor in (device.monitors[0] for device in devices):
        if (profile := monitor.wanted_profile(context.settings)) in known:
            monitor.cut_warm_up_short(context)
        elif profile and profile.is_federated:
            wanted[profile] += 1
    told = {part.profile for part in summary.profiles}
    asks = [ProfileSummary(one) for one, _ in wanted.most_common() if one not in told]
    return replace(summary, profiles=(*summary.profiles, *asks)[:MAX_PROFILES])
