"""The gravity paper's ablation (its section 3.5): what each part is worth."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.fleet import SKEWED, tested
from benchmarks.measures import mean_by
from benchmarks.paper import synthetic
from benchmarks.paper.metrics import quality
from benchmarks.paper.patches import ABLATIONS, FLEET_ABLATIONS
from benchmarks.paper.ranks import ranked
from benchmarks.patching import patched
from fedgrav import Detector, simulate

SEEDS = range(10)
FITTED, TESTED = 10_000, 2_000


def _splits(data: Path, seed: int, dirty: bool) -> Iterator[tuple[str, Split]]:
    sets = {name: datasets.PAPER_SETS[name](data) for name in synthetic.SOURCES}
    for name, labelled in (sets | {"whole-feature": synthetic.whole_feature(data, seed)}).items():
        yield name, datasets.split(labelled, seed, dirty, FITTED, TESTED)


def ablation(data: Path) -> pd.DataFrame:
    """One detector without each part: AUC on each set, mean F1, and mean rank over ten seeds."""
    tables = {}
    for history in "clean", "dirty":
        runs = pd.DataFrame(
            {"data": name, "seed": seed, "variant": variant, **quality(scores, split.is_attack)}
            for seed in SEEDS
            for name, split in _splits(data, seed, history == "dirty")
            for variant, scores in _without_each_part(split, seed)
        )
        auc = runs.pivot_table("AUC", ["data", "seed"], "variant", sort=False)
        by_set = auc.groupby("data", sort=False).mean().T.assign(mean=auc.mean())
        tables[history] = by_set.join(runs.groupby("variant")["F1"].mean()).join(ranked(auc))
    return pd.concat(tables, names=["history"])


def _without_each_part(split: Split, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    def score() -> np.ndarray:
        return Detector(random_state=seed).fit(split.history).anomaly_score(split.test)

    yield "whole", (whole := score())
    for name, patches in ABLATIONS.items():
        with patched(patches):
            scores = score()
        if np.array_equal(scores, whole):
            raise RuntimeError(f"the patches for {name!r} change nothing")
        yield name, scores


def fleet_ablation(data: Path) -> pd.DataFrame:
    """A skewed fleet's newcomer after five rounds, without each of the loops that it feeds back."""
    records = []
    for name in datasets.PAPER_SETS:
        for seed in SEEDS[:3]:
            split = datasets.split(datasets.PAPER_SETS[name](data), seed)
            for variant, patches in ({"whole": {}} | FLEET_ABLATIONS).items():
                with patched(patches):
                    newcomer = simulate(split.history, random_state=seed, **SKEWED).newcomer()
                    scores = newcomer.anomaly_score(split.test)
                records.append({"variant": variant, **tested(scores, split.is_attack)})
    return mean_by(records, "variant")


TABLES = ablation, fleet_ablation
