"""Options that mean the same in every command."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click
from click import option

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

PATH = click.Path(path_type=Path, readable=False)  # whoever opens it says what is wrong with it

time = option(
    "--time", metavar="COL", help='The time column, or "none". Add :dmy or :mdy for unclear dates.'
)
device = option("--device", metavar="COL", help='The column of device names, or "none".')
label = option("--label", metavar="COL", help='The column of labels, or "none".')
normal = option("--normal", metavar="VALUE", help="The label of normal rows.")
ignore = option(
    "--ignore",
    metavar="COL",
    multiple=True,
    help="A column to leave out, or a pattern such as 'Wifi.*'. May be repeated.",
)
watch = option(
    "--watch",
    metavar="COL",
    multiple=True,
    help="A column to watch that would be left out, or a pattern. May be repeated.",
)
kind = option(
    "--kind",
    metavar="COL=KIND",
    multiple=True,
    help="Take a column, or a pattern, for a level, total, angle or state. May be repeated.",
)
timezone = option(
    "--timezone", metavar="ZONE", help="The site's, such as Europe/Berlin, for schedules and times."
)
inside = option(
    "--inside",
    metavar="NETWORK",
    multiple=True,
    help='One whose hosts to watch, in place of the "private" ranges. May be repeated.',
)
window = option(
    "--window",
    metavar="LENGTH",
    default="",
    show_default=False,
    help='Rows in a window, a duration such as 5min, "auto" or "none".',
)
false_alarm_rate = option(
    "--false-alarm-rate",
    metavar="F",
    default=0.001,
    help="The share of normal rows that may alarm.",
)
seed = option(
    "--seed",
    metavar="N",
    default=0,
    help="Seeds all that is random.",
    type=click.IntRange(0, 2**32 - 1),
)
as_json = option("--json", "as_json", is_flag=True, help="Print JSON, for other programs.")


def group(*members: Decorator) -> Decorator:
    """One decorator that adds all these options, in this order."""
    return lambda function: reduce(lambda inner, add: add(inner), reversed(members), function)


columns = group(time, device, ignore, watch, kind, timezone)
labels = group(label, normal)
detector = group(window, false_alarm_rate)


def out(default: str | None = None) -> Decorator:
    # Checked first, so that no long run ends with nowhere to put its results.
    folder = click.Path(path_type=Path, file_okay=False, writable=True)
    meaning = "A folder for the report and the results."
    return option("--out", metavar="DIR", type=folder, default=default, help=meaning)


def state(**settings: Any) -> Decorator:
    meaning = "The folder in which the gateway or the server keeps everything."
    return option("--state", metavar="DIR", type=PATH, help=meaning, **settings)
