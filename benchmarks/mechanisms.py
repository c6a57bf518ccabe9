"""What each mechanism of a stream is worth: incidents with all of them, and without each."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import planted, recordings
from benchmarks.incidents import incidents_of, is_within, overlaps, spans_of
from benchmarks.patching import Patches, patched
from fedgrav import Detector
from fedgrav.sources import Batch, concatenate, open_source
from fedgrav.streams.bounds import Bounds
from fedgrav.streams.relations import Disagreement
from fedgrav.streams.tracker import Judged

SEEDS = range(10, 13)  # the defaults were chosen on others
AFTERMATH = 16  # rows after a fault in which an incident is not false: one window
SETTLED = 14 * planted.ROWS_A_DAY  # before that, a routine that has yet to recur rightly alarms
EVERY_WEEKDAY = 0b1111111


def _then(change: Callable) -> Callable[[Callable], Callable]:
    """For a function whose result is changed."""
    return lambda function: lambda *given, **named: change(function(*given, **named))


def _without_means(bounds: Bounds) -> Bounds:
    bounds.limits[:, 1:] = np.inf
    return bounds


def _without_standstill(bounds: Bounds) -> Bounds:
    bounds.stillness[:, :3] = np.inf
    return bounds


def _all_shown(judged: Judged) -> Judged:
    return judged._replace(hidden=np.zeros_like(judged.hidden), unexplained=judged.disagreement)


def _relations_alone(field: np.ndarray, found: Disagreement | None) -> np.ndarray:
    return field if found is None else found.surprises


ABLATIONS: dict[str, Patches] = {
    "whole": {},
    "no schedule": {
        "streams.bounds.fit_schedule": lambda _: lambda _, flat: (flat[None, None], flat[None])
    },
    "no kinds of day": {
        "streams.schedule.like_weekdays": _then(lambda masks: np.full_like(masks, EVERY_WEEKDAY))
    },
    "no trend": {"streams.schedule._trend": _then(np.zeros_like)},
    "no running means": {"streams.stream.fit_bounds": _then(_without_means)},
    "no standstill check": {"streams.stream.fit_bounds": _then(_without_standstill)},
    "no relations": {"streams.stream.fit_relations": lambda _: lambda *_: None},
    "no wander allowance": {
        f"streams.{module}.wander": _then(np.zeros_like) for module in ("bounds", "relations")
    },
    "no masking": {"streams.stream.Stream.judge": _then(_all_shown)},
    "no field": {"detection.stream_detector.fused": lambda _: _relations_alone},
}


def _anomalies(batch: Batch, seed: int = 0) -> list:
    return [one for one in incidents_of(batch, seed) if one.kind == "anomaly"]


def _on_planted(frame: pd.DataFrame, faults: list[planted.Fault], seed: int) -> Counter[str]:
    rows, times = np.arange(len(frame)), frame.index.as_unit("s").asi8.astype(float)
    found = _anomalies(Batch(frame.reset_index(drop=True), rows, times), seed)
    spans = np.array([(one.first_line, one.last_line) for one in found]).reshape(-1, 2)
    struck = np.array([(fault.first, fault.last + AFTERMATH) for fault in faults])
    meets, names = overlaps(spans, struck), [{r.column for r in one.reasons} for one in found]
    counts, is_healthy = Counter[str](), ~is_within(rows, struck)
    for fault, is_met in zip(faults, meets.T, strict=True):
        blamed = [names[n] for n in np.flatnonzero(is_met)]
        is_caught = any(fault.column is None or fault.column in own for own in blamed)
        counts.update({"faults": 1, "caught": int(is_caught), fault.name: int(is_caught)})
    is_healthy &= rows >= SETTLED
    counts["false"] = (~meets.any(axis=1) & (spans[:, 0] >= SETTLED)).sum()
    counts["healthy"], counts["inside"] = is_healthy.sum(), is_within(rows, spans)[is_healthy].sum()
    return counts


def _on_nab(batch: Batch, windows: np.ndarray) -> Counter[str]:
    spans = spans_of(_anomalies(batch))
    meets, healthy = overlaps(spans, windows), batch.times[~is_within(batch.times, windows)]
    return Counter(
        faults=len(windows),
        caught=meets.any(axis=0).sum(),
        false=(~meets.any(axis=1)).sum(),
        healthy=len(healthy),
        inside=is_within(healthy, spans).sum(),
    )


def _table(count: Callable[..., Counter[str]], cases: list[tuple]) -> pd.DataFrame:
    records = []
    for name, patches in ABLATIONS.items():
        with patched(patches):
            records += [{"variant": name, **count(*case)} for case in cases]
    sums = pd.DataFrame(records).groupby("variant", sort=False).sum().astype(int)
    sums["healthy rows inside, %"] = 100 * sums.pop("inside") / sums.pop("healthy")
    return sums


def planted_faults(data: Path) -> pd.DataFrame:
    """Faults in generated sites that an anomaly meets and names, and anomalies that meet none."""
    cases = [(*planted.with_faults(site, seed), seed) for site in planted.SITES for seed in SEEDS]
    return _table(_on_planted, cases)


def nab(data: Path) -> pd.DataFrame:
    """NAB's labelled windows that an anomaly meets, and anomalies that meet none, on one seed."""
    series = recordings.nab(data)
    return _table(_on_nab, [(concatenate(list(open_source(path))), own) for path, own in series])


def skab(data: Path) -> pd.DataFrame:
    """Verdicts on young streams that drift: SKAB's runs, each fitted on 400 rows, on one seed."""

    def count(run: recordings.Run) -> Counter[str]:
        detector, is_fault = Detector(window="auto", random_state=0).fit(run.history), run.is_fault
        is_raised = detector.predict(run.test) == -1
        healthy, inside = (~is_fault).sum(), (is_raised & ~is_fault).sum()
        return Counter(
            faults=is_fault.sum(),
            caught=(is_raised & is_fault).sum(),
            healthy=healthy,
            inside=inside,
        )

    return _table(count, [(run,) for run in recordings.skab(data)])


TABLES = planted_faults, nab, skab
