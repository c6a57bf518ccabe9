"""Stored detectors of version 1, as version 2. The model is refitted from the stored rows."""

from dataclasses import replace

import numpy as np

from fedgrav.features.clock import EARLIEST_DATE, TIME
from fedgrav.features.profile import Profile
from fedgrav.features.windows import Windows
from fedgrav.federation.messages.summary import SCORE_BINS, SCORE_RANGE
from fedgrav.numerics.calibration import Calibrator
from fedgrav.storage.codec import Document, build
from fedgrav.streams.decisions import accept
from fedgrav.streams.past import BUCKETS
from fedgrav.streams.stream import Stream
from fedgrav.streams.timeline import SLOT, Timeline, finite
from fedgrav.units import DAY

_HALF_WAY = 1.3  # as in version 1's envelope
_CALIBRATING_ROWS = 10_000
_DAILY_TURN = 0.382 * DAY  # the golden angle, which spreads any number of days around the clock


def saved_detector(old: Document) -> Document:
    return old | {"scorers": [], "detector": online_detector(old["learner"])}


def online_detector(old: Document, clock: float = np.nan, period: float = np.nan) -> Document:
    """A stream's last row came at `clock`, and the others every `period` seconds, if known."""
    profile = build(old["profile"], Profile)
    new = _rows_detector(old)
    if profile.window and profile.columns.numeric:
        n_channels, waiting = len(profile.columns.numeric), new["warm_up"] or []
        text = [vectors[:, profile.n_numeric :] for vectors in waiting]
        first_rows = [
            np.c_[np.sinh(vectors[:, :n_channels]), buckets, np.full((len(vectors), 3), np.nan)]
            for vectors, buckets in zip(waiting, text, strict=True)
        ]
        # The stream has not seen the pending block's rows, so a new block begins.
        stream = _stream(old, profile, clock, period)
        # Its asinh differed in the last bit, so a constant reading would seem to move.
        windows = Windows.of(profile)
        return new | {"stream": stream, "windows": windows, "first_rows": first_rows, "block": {}}
    return {name: value for name, value in new.items() if name != "windows"}


def _stream(old: Document, profile: Profile, clock: float, period: float) -> Stream:
    """Its past is the remembered readings, each of which stands for the rows since the last."""
    stream, n = Stream.of(profile.columns.numeric, profile.window, ()), len(profile.columns.numeric)
    if not old["memory"]:
        return stream
    parts = [old["memory"], *old["queue"]]
    arrivals = np.concatenate([part["arrivals"] for part in parts])
    vectors = np.concatenate([part["offsets"][:, :n] for part in parts]) + old["origin"][:n]
    arrivals, order = np.unique(arrivals, return_index=True)
    n_rows, stream.is_dated = old["n_seen"], bool(clock > EARLIEST_DATE and period > 0)
    clock, period = (clock, period) if stream.is_dated else (float(n_rows), 1.0)
    stream.origin, stream.tracker.last_stamp[TIME] = np.sinh(old["origin"][:n], dtype=float), clock
    signals, counts = np.sinh(vectors[order]) - stream.origin, np.diff(arrivals, prepend=0)
    ages = (n_rows + old["block"]["n_rows"] - arrivals) * period
    # Gaps were not stored, so the hours are a guess. Turning each day hides any false schedule.
    times = clock - ages - ages // DAY * _DAILY_TURN
    timeline = Timeline.of_rows(times, finite(signals), np.zeros(signals.shape))
    width = int(min(np.median(counts), max(SLOT / period, 1)))
    stream.past.timeline = replace(timeline[-BUCKETS:], width=width, counts=1.0 * counts[-BUCKETS:])
    stream.past.n_rows = n_rows
    if accepted := old["scorer"]["precedents"]:
        centres, spreads = accepted["centres"][:, :n], accepted["spreads"][:, :n]
        lowest, highest = (stream.bounds.ranges + stream.origin[:, None]).T
        for centre, spread in zip(np.sinh(centres), np.cosh(centres) * spreads, strict=True):
            sides = np.sign(centre - np.clip(centre, lowest, highest))
            found = centre + [[-3], [3]] * spread
            accept(
                stream, found, [(k, sides[k]) for k in np.flatnonzero(np.abs(sides) > 0).tolist()]
            )
    return stream


def _rows_detector(old: Document) -> Document:
    block, is_new = old["block"], old["memory"] is None
    unknown = [np.full(len(vectors), np.nan) for vectors in block["waiting"]]
    return old | {
        "warm_up": block["waiting"] if is_new else None,
        "n_seen": old["n_seen"] + is_new * block["n_rows"],
        "block": {} if is_new else block | {"surprises": block["surprises"] + unknown},
        "queue": list(map(_reservoir, old["queue"])),
        "reservoir": old["memory"] and _reservoir(old["memory"]),
        "ensemble": _ensemble(old["scorer"], old["profile"]),
    }


def _reservoir(old: Document) -> Document:
    return old | {"is_training": old["teaches"]}


def _ensemble(old: Document, profile: Document) -> Document:
    if accepted := old["precedents"]:
        accepted |= {"is_linear": (old["model"] or old["fleet"])["scaling"]["is_linear"]}
    fleet = [_fleet_view(old["fleet"], build(profile, Profile))] if old["fleet"] else []
    return {"fleet": fleet, "accepted": accepted}


def _fleet_view(old: Document, profile: Profile) -> Document:
    """The message that lays out as this field did, with counts that give its calibration."""
    field, mean, scale = old["field"], old["scaling"]["centre"], old["scaling"]["scale"]
    n, width = field["centres"].shape
    counts = np.maximum(field["near_weights"][:n] / field["masses"], 1e-3).astype(float) ** 2
    edges = np.linspace(*SCORE_RANGE, SCORE_BINS + 1)
    beyond = [np.exp(-Calibrator(curve["knots"]).surprise(edges)) for curve in old["curves"]]
    published = {
        "id": 0,
        "kind": {"mean": mean, "deviation": scale, "known": np.ones(width, bool)},
        "n_gateways": 2,
        "mean": mean,
        "deviation": scale,
        "whitener": np.ascontiguousarray(field["whitener"][:, :width]),
        "limits": np.array([[-1], [1]]) / (_HALF_WAY * old["envelope"]["bounds"][2:]),
        "centres": field["centres"],
        "spreads": (old["shapes"] ** -0.5).clip(1e-3, 1e4),
        "counts": counts,
        "masses": field["masses"],
        "bandwidths": np.sqrt(field["softening"][:n]),
        "radius": 1.0,
        "bandwidth": 1.0,
        "exponent": field["exponent"],
        "g1": float(field["far_weights"].sum()),
    }
    score_counts = (-_CALIBRATING_ROWS * np.diff(beyond)).clip(0).round(3)
    return {
        "published": {"field": published, "score_counts": score_counts},
        "n_numeric": profile.n_numeric,
    }
