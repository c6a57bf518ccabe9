"""`fedgrav detect`: its options."""

from typing import Any

from click import IntRange, argument, command, option

from fedgrav.cli import options
from fedgrav.cli.process import keep_blas_to_one_thread, loading


@command()
@argument("files", nargs=-1, metavar="[FILE]...")
@option("--train", metavar="FILE", help="Normal rows to learn first.")
@option("--train-rows", metavar="N", type=IntRange(1), help="Take the first N rows for normal.")
@option(
    "--model", metavar="PATH", type=options.PATH, help="Go on from what an earlier --out saved."
)
@options.columns
@options.labels
@options.inside
@options.detector
@options.seed
@option("--scores", metavar="OUT.csv", type=options.PATH, help="Write each row's score here.")
@options.out()
@options.as_json
def detect(
    files: tuple[str, ...],
    train_rows: int | None,
    inside: tuple[str, ...],
    window: str,
    false_alarm_rate: float,
    seed: int,
    as_json: bool,
    **rest: Any,
) -> None:
    """List the incidents in files of readings, flows or packets.

    It learns what is normal from each device's first rows, and goes on learning. Several files, or
    a folder, are read as one. With no FILE it reads standard input.

    Example: fedgrav detect pumps.csv
    """
    keep_blas_to_one_thread()
    with loading():
        from fedgrav.detect.run import Request, run
        from fedgrav.pipeline import Settings
        from fedgrav.sources import Overrides
        from fedgrav.streams.signals import parse_overrules

    names = "time", "device", "label", "normal", "ignore", "watch", "timezone"
    roles = {name: rest.pop(name) for name in names}
    overrides, kinds = Overrides(**roles), parse_overrules(rest.pop("kind"))
    zone = overrides.timezone or ""
    settings = Settings(
        false_alarm_rate, window, seed=seed, timezone=zone, kinds=kinds, inside=inside
    )
    run(
        Request(
            files or ("-",),
            overrides=overrides,
            settings=settings,
            train_rows=train_rows or 0,
            json=as_json,
            **rest,
        )
    )
