"""A whole file or folder, as the rows of each gateway in a fleet."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from fedgrav.features.labels import NORMAL, NORMAL_WORDS, label_key, to_label
from fedgrav.sources.batch import Batch, concatenate, repeated_text
from fedgrav.sources.files import open_source
from fedgrav.sources.limits import MAX_GATEWAYS
from fedgrav.sources.schema.overrides import Overrides
from fedgrav.sources.schema.roles import Roles
from fedgrav.text import counted, printable

_NOT_DATA = re.compile(
    r"[._~].*|(readme|licen[cs]e)(\..*)?|thumbs\.db|.*\.(md|pdf|png|jpg|html|py|ipynb|ini)",
    re.IGNORECASE,
)
_EXTENSIONS = re.compile(
    r"(\.(csv|tsv|txt|jsonl?|ndjson|log|labeled|parquet|xls[xb]?|ods|pcap(ng)?|gz))+$",
    re.IGNORECASE,
)


@dataclass
class Gateways:
    """Each gateway's rows, the roles in the first file, and what to tell the user of problems."""

    batches: dict[str, Batch] = field(default_factory=dict)
    roles: Roles = field(default_factory=Roles)
    problems: list[str] = field(default_factory=list)

    @property
    def timed(self) -> bool:
        """Whether rows are readings of devices in time, rather than independent of each other."""
        return self.roles.timed

    def describe(self) -> list[str]:
        return self.roles.describe() + self.problems


def read_gateways(path: str | os.PathLike[str], overrides: Overrides | None = None) -> Gateways:
    """Read a file, or a folder that holds a file or a subfolder for each gateway.

    With `overrides.node`, that column names the gateways; without, a lone file is one gateway.
    Where a subfolder has a file named like a normal label, file names are the classes.
    """
    overrides = overrides or Overrides()
    reader = _Reader(overrides)
    fleet, root = reader.fleet, Path(path)
    members = _entries(root) if root.is_dir() else [root]
    _check_count(len(members), root)
    names = Counter(map(_stem, members))
    for member in members:
        files = files_in(member) if member.is_dir() else [member]
        if files:
            name = _stem(member) if names[_stem(member)] == 1 else member.name
            fleet.batches[name] = reader.read(files, may_name_classes=member.is_dir())
    if not any(map(len, fleet.batches.values())):
        advice = "; put a file or a subfolder in it for each gateway" * root.is_dir()
        raise ValueError(f"{printable(str(root))}: it holds no rows{advice}")
    if overrides.node:
        _split_by_node(fleet, root)
    return fleet


class _Reader:
    """Reads file after file, so that a column is of one kind in all of them."""

    def __init__(self, overrides: Overrides) -> None:
        self.fleet = Gateways()
        self._overrides = overrides
        self._seen: Roles | None = None

    def read(self, files: list[Path], may_name_classes: bool) -> Batch:
        normal = [self._overrides.normal] if self._overrides.normal else []
        # Files numbered from 0 are runs, not classes, unless the user says that 0 is normal.
        normal_names = {label_key(name) for name in normal} or NORMAL_WORDS
        by_name = may_name_classes and not self._overrides.label
        by_name &= any(label_key(_class_name(file)) in normal_names for file in files)
        batches = [self._read_file(file) for file in files]
        if by_name:
            names = [to_label(_class_name(file), normal) for file in files]
            batches = [
                replace(batch, labels=repeated_text(name, len(batch)))
                for batch, name in zip(batches, names, strict=True)
            ]
            self.fleet.roles.label, self.fleet.roles.classes = "the file's name", None
        return concatenate(batches)

    def _read_file(self, file: Path) -> Batch:
        source = open_source(file, self._overrides, like=self._seen)
        batch = concatenate(list(source))
        self.fleet.problems += [f"{source.name}: {line}" for line in source.problems.describe()]
        if self._seen is None and len(batch):
            self.fleet.roles = self._seen = source.roles
        elif self._seen:
            self._seen.readings |= source.roles.readings
            self._seen.label = self._seen.label or source.roles.label
        return batch


def _split_by_node(fleet: Gateways, root: Path) -> None:
    rows = concatenate(list(fleet.batches.values()))
    nodes = pd.Series(rows.nodes)
    groups = nodes.groupby(nodes, observed=True, sort=False)
    _check_count(groups.ngroups, root)
    fleet.batches = {str(name): rows.take(group.index.to_numpy()) for name, group in groups}
    if nameless := int(nodes.isna().sum()):
        fleet.problems.append(f"{counted(nameless, 'row')} passed over: no gateway is named")


def _check_count(gateways: int, root: Path) -> None:
    if gateways > MAX_GATEWAYS:
        raise ValueError(
            f"{printable(str(root))}: {gateways:,} gateways are more than the limit of"
            f" {MAX_GATEWAYS:,}"
        )


def _entries(folder: Path) -> list[Path]:
    """What may hold data, with 2.csv before 10.csv."""
    entries = [entry for entry in folder.iterdir() if not _NOT_DATA.fullmatch(entry.name)]
    return sorted(entries, key=lambda e: re.sub(r"\d+", lambda m: m[0].zfill(20), e.name))


def files_in(folder: Path) -> list[Path]:
    """All that may hold data, at any depth."""
    return [f for e in _entries(folder) for f in (files_in(e) if e.is_dir() else [e])]


def _stem(path: Path) -> str:
    return path.name if path.is_dir() else _EXTENSIONS.sub("", path.name)


def _class_name(file: Path) -> str:
    """The file's name, in which `benign_traffic` says no more than `benign`."""
    stem = _stem(file)
    return NORMAL if label_key(re.split(r"[-_ ]", stem)[0]) in NORMAL_WORDS else stem
