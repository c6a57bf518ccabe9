"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

from typer import Option

Time = Annotated[
    str | None,
    Option(metavar="COL", help='The time column, or "none". Add :dmy or :mdy for unclear dates.'),
]
Device = Annotated[str | None, Option(metavar="COL", help='The column of device names, or "none".')]
Label = Annotated[str | None, Option(metavar="COL", help='The column of labels, or "none".')]
Normal = Annotated[str | None, Option(metavar="VALUE", help="The label of normal rows.")]
Ignore = Annotated[
    list[str] | None, Option(metavar="COL", help="A column that is no reading. May be repeated.")
]
FalseAlarmRate = Annotated[
    float, Option(metavar="F", help="The share of normal rows that may alarm.")
]
Window = Annotated[
    str | None,
    Option(metavar="LENGTH", help='Rows in a window, a duration such as 5min, "auto" or "none".'),
]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Seeds all that is random.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="A folder for the results.")]
