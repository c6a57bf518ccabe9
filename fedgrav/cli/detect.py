"""`fedgrav detect`: its options."""

import gc
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedgrav.cli import options


def detect(
    file: Annotated[
        str, Argument(metavar="FILE", help="Readings or a flow log; - for standard input.")
    ] = "-",
    train: Annotated[str | None, Option(metavar="FILE", help="Normal rows to learn first.")] = None,
    train_rows: Annotated[
        int | None, Option(metavar="N", min=1, help="Take the first N rows for normal.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="PATH", help="Go on from what an earlier --out saved.")
    ] = None,
    time: options.Time = None,
    device: options.Device = None,
    label: options.Label = None,
    normal: options.Normal = None,
    ignore: options.Ignore = None,
    window: options.Window = None,
    false_alarm_rate: options.FalseAlarmRate = 0.001,
    seed: options.Seed = 0,
    scores: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write each row's score here.")
    ] = None,
    out: options.Out = None,
    json: Annotated[bool, Option("--json", help="Print the incidents as JSON Lines.")] = False,
) -> None:
    """List the incidents in a file of readings or flows.

    It learns what is normal from each device's first rows, and goes on learning.

    Example: fedgrav detect pumps.csv
    """
    gc.disable()  # imports make a great many objects and no garbage
    from fedgrav.cli.detect_run import Request, run
    from fedgrav.pipeline import Settings
    from fedgrav.sources import Overrides

    gc.freeze()
    gc.enable()
    overrides = Overrides(time, device, label, normal, ignore or ())
    settings = Settings(false_alarm_rate, window or "", seed=seed)
    run(Request(file, overrides, settings, train, train_rows or 0, model, scores, out, json))
