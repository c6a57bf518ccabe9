"""What a page is made of, and how it becomes HTML. Reports and dashboards have the same parts."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pydantic_core import to_json

from fedgrav.storage.files import replacing
from fedgrav.text import printable

REPORT_FILE = "report.html"
ASSETS = {
    "plotly.js": ("plotly", "package_data/plotly.min.js"),
    **{
        name: (__package__, f"static/{name}")
        for name in ("charts.js", "morph.js", "finder.js", "live.js", "page.css")
    },
}

Tone = Literal["good", "doubt", "bad", "waiting"]
Figure = dict[str, Any]  # as plotly.js takes it, with the style sheet's variables for colours


class Verdict(NamedTuple):
    """Is anything wrong, and what is to be done? The detail has its commands in backticks.

    It is "good" only if all was watched. `incident` is the key of the one that it names.
    """

    tone: Tone
    headline: str
    detail: str = ""
    incident: str = ""


class Fact(NamedTuple):
    """A figure with its name. A float is a time, in epoch seconds, whose age the page keeps up."""

    value: str | float
    name: str


class Chart(NamedTuple):
    """The `caption` says how to read it. `key` pairs marks of the style sheet with meanings."""

    title: str
    figure: Figure
    caption: str = ""
    key: Sequence[tuple[str, str]] = ()


class Cell(NamedTuple):
    """A table's cell that stands out, as far as its `weight` from 0 to 1 says, or has a link."""

    text: str
    tone: Tone | None
    weight: float = 1.0
    link: str = ""


class Table(NamedTuple):
    """The first cell of each row heads it. The first `n_words` columns are not figures."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    caption: str = ""
    n_words: int = 1


class Section(NamedTuple):
    title: str
    lead: str
    parts: Sequence[Chart | Table]


class Card(NamedTuple):
    """An incident's line in the list, in which the highest `rank` comes first.

    `lane` names its device or gateway, and `start` and `end` are on the page's clock.
    """

    key: str
    number: int
    rank: float
    severity: str
    state: str
    lane: str
    start: float
    end: float
    where: str
    what: str
    attack: str
    when: str


class Action(NamedTuple):
    """A button: the decision that it asks for, its words, and what pressing it will do."""

    name: str
    words: str
    effect: str


class Details(NamedTuple):
    """What an incident's card shows once it is opened."""

    number: int
    lane: str
    reasons: Sequence[str]
    advice: str
    parts: Sequence[Chart | Table] = ()
    no_chart: str = ""  # why it has none
    decided: str = ""
    actions: Sequence[Action] = ()


class Lane(NamedTuple):
    """A device's or a gateway's line in the heat map. `runs` pairs marks with their lengths."""

    name: str
    rank: float
    state: str
    tone: Tone
    runs: tuple[tuple[str, int], ...]
    note: str = ""
    heard: float | None = None


class HeatMap(NamedTuple):
    """The `ticks` say where the lanes begin and end: on the page's clock, at `start` and `end`."""

    noun: str
    lanes: Sequence[Lane] = ()
    start: float = 0.0
    end: float = 0.0
    ticks: Sequence[str] = ()
    caption: str = ""
    key: Sequence[tuple[str, str]] = ()


class Revision(NamedTuple):
    """Of a live page's cards and lanes. Unless `is_whole`, the page has only those that changed."""

    name: str = ""
    is_whole: bool = True
    removed: Sequence[Card | Lane] = ()


@dataclass(frozen=True)
class Page:
    """From top to bottom. `as_of` is when what it shows was last known to be so.

    `details` are by their card's key and `views` by their lane's name. A report has them all, and
    a live page those that were asked for. The page's clock has dates, or else counts.
    """

    title: str
    verdict: Verdict
    as_of: float | None = None
    second_verdict: Verdict | None = None
    warnings: Sequence[str] = ()
    facts: Sequence[Fact] = ()
    overview: Chart | None = None
    heat_map: HeatMap = field(default_factory=lambda: HeatMap("device"))
    cards: Sequence[Card] = ()
    cards_lead: str = "The worst first. Being open and lasting long both count."
    details: Mapping[str, Details] = field(default_factory=dict)
    views: Mapping[str, Section] = field(default_factory=dict)
    has_dates: bool = True
    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()
    revision: Revision = field(default_factory=Revision)


def some_of(n_shown: int, n_all: int, things: str = "") -> str:
    """The words for a list that was cut short, and none for a whole one."""
    whole = f"{n_all:,} {things}".strip()
    return f"{n_shown:,} of {whole}, the worst among them." if n_shown < n_all else ""


def link(kind: Literal["incident", "view"], name: str) -> str:
    """The address, within a page, of a card or of a lane's view."""
    return f"#{kind}={_encoded(name)}"


def render(page: Page, is_live: bool = False) -> str:
    """A live page links to its scripts, and any other holds them."""
    return _templates.get_template("page.html").render(page=page, is_live=is_live, now=time.time())


def write(page: Page, folder: Path) -> Path:
    """Write the folder's report. It shows readings, so only its owner can read the file."""
    with replacing(folder / REPORT_FILE) as file:
        file.write(render(page).encode())
    return folder / REPORT_FILE


def asset(name: str) -> str:
    package, path = ASSETS[name]
    return files(package).joinpath(path).read_text("utf-8")


def _shown(value: Any) -> Any:
    """Control characters in a name must not hide or reorder the text around it."""
    return printable(value) if type(value) is str else value


def _json(value: Any) -> Markup:
    """For an attribute in single quotes, where the many double ones need no escape."""
    text = to_json(value, inf_nan_mode="null").decode()
    return Markup(text.replace("&", "&amp;").replace("'", "&#39;").replace("<", "&lt;"))


_encoded = partial(quote, safe="", errors="replace")
_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"asset": lambda name: Markup(asset(name)), "link": link}
_templates.filters |= {
    "json": _json,
    "encoded": _encoded,
    "utc": lambda now: time.strftime("%F %H:%M UTC", time.gmtime(now)),
    "split_at_commands": re.compile("`(fedgrav [^`]*)`").split,
}
