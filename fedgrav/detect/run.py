"""`fedgrav detect`: drives a pipeline through a file."""

import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import median_low

import numpy as np

from fedgrav.detect.outputs import INCIDENT_FILE, Outputs
from fedgrav.detect.report import Report
from fedgrav.hosts.constants import SHORT
from fedgrav.numerics.levels import MIN_ROWS
from fedgrav.pipeline import Pipeline, Settings
from fedgrav.sources import Batch, Overrides, Roles
from fedgrav.sources.joined import Input, open_sources
from fedgrav.text import listed

MODEL_FILE = "model.fedgrav"
WARM_UP_SHARE = 3  # a short file gives one part in so many to the warm-up
SECOND_DAY = 1.25  # days; a log that is longer has one
MOST_READ_AHEAD = 200_000  # rows


@dataclass(frozen=True)
class Request:
    files: tuple[str, ...]
    overrides: Overrides
    settings: Settings
    train: str | None
    train_rows: int
    model: Path | None
    scores: Path | None
    out: Path | None
    json: bool


def run(request: Request) -> None:
    _check(request)
    gc.set_threshold(100_000)  # hosts keep many small objects, which are not worth searching often
    with ExitStack() as stack:
        like = None
        if request.train:
            history = stack.enter_context(closing(open_sources([request.train], request.overrides)))
            like = history.roles
        source = stack.enter_context(closing(open_sources(request.files, request.overrides, like)))
        batches, warm_up = _look_ahead(source, request.settings)
        pipeline = _start(request, source.roles, warm_up, _learning(source, request))
        report = Report(source, pipeline, bool(request.model))
        if request.train:
            _teach(pipeline, history, source, report)
        outputs = Outputs(report, request.scores, request.out, request.json, stack)
        # Ctrl-C is how an endless pipe ends.
        stopping = suppress(KeyboardInterrupt) if source.size is None else nullcontext()
        with _progress(source) as advance, stopping:
            for batch in _prefetched(batches) if source.size else batches:
                _feed(batch, max(request.train_rows - report.n_rows, 0), report, outputs)
                advance()
        if pipeline.refused and not report.n_scored:
            raise ValueError(f"{source.name}: {next(iter(pipeline.refused))}")
        if (now := pipeline.latest_time()) is not None:
            outputs.tell(pipeline.tick(now))
        page = outputs.finish()
    if request.out and pipeline.all_devices():
        pipeline.save(request.out / MODEL_FILE)
    lines = report.lines()
    if page:
        lines += ["", f"The report is in {page}; open it in a browser."]
    print(*lines, sep="\n", file=sys.stderr if request.json else sys.stdout)


def _check(request: Request) -> None:
    if request.train and request.train_rows:
        raise ValueError("give --train or --train-rows, not both")
    if "-" in request.files and (request.train == "-" or sys.stdin.isatty()):
        raise ValueError("name a FILE to read, or pipe one in (see --help)")
    inputs = [Path(name) for name in (*request.files, request.train, request.model) if name]
    for output in filter(None, [request.scores, request.out and request.out / INCIDENT_FILE]):
        if output.exists() and any(path.exists() and path.samefile(output) for path in inputs):
            raise ValueError(f"{output} is an input, and would be overwritten")


def _look_ahead(source: Input, settings: Settings) -> tuple[Iterator[Batch], int | None]:
    """All the batches, and a shorter warm-up if the input is too short for the usual one."""
    usual = settings.history_for(settings.window_for(source.roles.timed, period=np.nan))
    batches, ahead, counts = iter(source), [], Counter[str]()
    for batch in batches:
        ahead.append(batch)
        is_one = batch.devices is None or source.roles.is_flow_log
        counts.update({"": len(batch)} if is_one else np.asarray(batch.devices).tolist())
        typical = median_low(counts.values() or [0])
        if typical >= WARM_UP_SHARE * usual or counts.total() > MOST_READ_AHEAD:
            return chain(_drained(ahead), batches), None
    return iter(ahead), max(median_low(counts.values() or [0]) // WARM_UP_SHARE, MIN_ROWS)


def _learning(source: Input, request: Request) -> float:
    """The seconds for which a host learns: a day, or a part of a log that has no second day."""
    span, usual = source.span, request.settings.learning
    if span is None or span > SECOND_DAY * usual or request.model or not source.roles.is_flow_log:
        return usual
    return max(span / WARM_UP_SHARE, SHORT)


def _prefetched(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Each is read while the one before is scored. Not for a pipe, whose reads may never end."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _drained(batches: list[Batch]) -> Iterator[Batch]:
    while batches:
        yield batches.pop(0)


def _start(request: Request, roles: Roles, warm_up: int | None, learning: float) -> Pipeline:
    settings = replace(
        request.settings, flows=roles.is_flow_log, warm_up=warm_up, learning=learning
    )
    if not roles.time and settings.is_window_a_duration:
        raise ValueError(f"a window of {settings.window} needs a time column; name it with --time")
    if not request.model:
        return Pipeline(settings)
    pipeline = Pipeline.load(
        request.model / MODEL_FILE if request.model.is_dir() else request.model
    )
    known = {name for detector in pipeline.detectors() for name in detector.profile.columns.names}
    _check_alike(str(request.model), sorted(known), bool(pipeline.flow_log), roles)
    saved = pipeline.settings
    zone, kinds = settings.timezone or saved.timezone, settings.kinds + saved.kinds
    window, inside = settings.window or saved.window, settings.inside or saved.inside
    kinds = tuple(dict.fromkeys(kinds))
    pipeline.configure(replace(settings, window=window, timezone=zone, kinds=kinds, inside=inside))
    pipeline.refused = {}
    pipeline.resume()
    return pipeline


def _check_alike(name: str, readings: list[str], is_flow_log: bool, roles: Roles) -> None:
    """Refuse a history that is of something else than the input."""
    if not roles.readings:
        return
    if is_flow_log != roles.is_flow_log:
        raise ValueError(f"only one of {name} and the input is of flows")
    if readings and roles.readings.keys().isdisjoint(readings):
        raise ValueError(f"the input has none of the readings of {name}: {listed(readings)}")


def _teach(pipeline: Pipeline, history: Input, source: Input, report: Report) -> None:
    _check_alike(
        history.name, list(history.roles.readings), history.roles.is_flow_log, source.roles
    )
    with _progress(history) as advance:
        for batch in history:
            pipeline.teach(batch)
            report.count_history(batch)
            _check_device_limit(pipeline, history)
            advance()
    report.history = history
    pipeline.resume()


def _feed(batch: Batch, n_taught: int, report: Report, outputs: Outputs) -> None:
    pipeline, rest = report.pipeline, batch
    if n_taught:
        taught = batch.take(slice(n_taught))
        rest = replace(batch.take(slice(n_taught, None)), alerts=batch.alerts)
        pipeline.teach(taught)
        report.count_history(taught)
    scores, events = pipeline.feed(rest)
    _check_device_limit(pipeline, report.source)
    report.count(rest, scores)
    report.n_rows += len(batch)
    outputs.add(batch, scores)
    outputs.tell(events)


def _check_device_limit(pipeline: Pipeline, source: Input) -> None:
    """Too many devices end the run. Any other refusal is of one device, and the report tells it."""
    for cause in pipeline.refused:
        if cause.endswith("devices"):
            hint = f"if {source.roles.device!r} names no devices, pass --device none"
            raise ValueError(f"{source.name}: {cause}; {hint}")


@contextmanager
def _progress(source: Input) -> Iterator[Callable[[], None]]:
    """A bar on a terminal, gone when the file is read."""
    if not (source.size and sys.stderr.isatty()):
        yield lambda: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(Path(source.name).name), total=source.size)
        yield lambda: bar.update(task, completed=source.bytes_read)
