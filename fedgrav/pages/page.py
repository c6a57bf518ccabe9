"""What a page is made of, and how it becomes HTML."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pydantic_core import to_json

from fedgrav.storage.files import replacing
from fedgrav.text import printable

REPORT_FILE = "report.html"
ASSETS = {
    "plotly.js": ("plotly", "package_data/plotly.min.js"),
    "charts.js": (__package__, "static/charts.js"),
    "live.js": (__package__, "static/live.js"),
    "page.css": (__package__, "static/page.css"),
}

Tone = Literal["good", "bad", "waiting"]
Figure = dict[str, Any]  # as plotly.js takes it, with the style sheet's variables for colours


class Verdict(NamedTuple):
    """Is anything wrong, and what is to be done? The detail has its commands in backticks."""

    tone: Tone
    headline: str
    detail: str = ""


class Chart(NamedTuple):
    """The `caption` says how to read it. `key` pairs marks of the style sheet with meanings."""

    title: str
    figure: Figure
    caption: str = ""
    key: Sequence[tuple[str, str]] = ()


class Cell(NamedTuple):
    """A table's cell that stands out, as far as its `weight` from 0 to 1 says."""

    text: str
    tone: Tone
    weight: float = 1.0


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


@dataclass(frozen=True)
class Card:
    """One incident in words. `actions` are those of "accept" and "label" that it allows."""

    number: int
    severity: str
    state: str
    where: str
    when: str
    reasons: Sequence[str]
    attack: str
    advice: str
    chart: Chart | None = None
    actions: Sequence[str] = ()


@dataclass(frozen=True)
class Page:
    """From top to bottom. `facts` pairs figures with their names."""

    title: str
    verdict: Verdict
    warnings: Sequence[str] = ()
    facts: Sequence[tuple[str, str]] = ()
    overview: Chart | None = None
    cards: Sequence[Card] = ()
    n_incidents: int = 0  # of which the cards may be only some
    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()


def some_of(n_shown: int, n_all: int, things: str = "") -> str:
    """The words for a list that was cut short, and none for a whole one."""
    whole = f"{n_all:,} {things}".strip()
    return f"{n_shown} of {whole}, the worst among them." if n_shown < n_all else ""


def render(page: Page, is_live: bool = False) -> str:
    """A live page links to its scripts, and any other holds them."""
    return _templates.get_template("page.html").render(page=page, is_live=is_live)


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


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["asset"] = lambda name: Markup(asset(name))
_templates.filters["json"] = lambda it: to_json(it, inf_nan_mode="null").decode()
_templates.filters["split_at_commands"] = re.compile("`(fedgrav [^`]*)`").split
