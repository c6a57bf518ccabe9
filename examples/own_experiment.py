"""Partition a local file with flwr-datasets, and federate it with a scorer and a rule of your own.

It needs `pip install flwr-datasets`.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from datasets import Dataset
from flwr_datasets.partitioner import DirichletPartitioner
from sklearn.neighbors import LocalOutlierFactor

from fedgrav import simulate

GATEWAYS = 6


def trimmed(groups, profile, rng):
    """An aggregation: the groups that lie far from the median of all count for nothing.

    A group's centre is encoded: numbers as their asinh, and then the buckets of any text.
    """
    numbers = {name: own.centres[:, : profile.n_numeric] for name, own in groups.items()}
    centres = np.concatenate(list(numbers.values()))
    middle = np.nanmedian(centres, axis=0)
    reach = 5 * np.nanmedian(np.abs(centres - middle), axis=0)
    is_far = {name: (np.abs(own - middle) > reach).any(axis=1) for name, own in numbers.items()}
    return {name: np.where(is_far[name], 0, own.counts) for name, own in groups.items()}


splits = Dataset.from_pandas(pd.read_csv(sys.argv[1])).train_test_split(0.3, seed=0)
partitioner = DirichletPartitioner(GATEWAYS, partition_by="label", alpha=2.0, seed=0)
partitioner.dataset = splits["train"]
gateways = {f"site-{n}": partitioner.load_partition(n).to_pandas() for n in range(GATEWAYS)}
labels = {name: rows.pop("label") for name, rows in gateways.items()}
test_rows = splits["test"].to_pandas()
test_labels = test_rows.pop("label")

warnings.simplefilter("ignore")  # both rules warn of the infected gateway
plug_ins = {"aggregation": trimmed, "scorers": [LocalOutlierFactor(novelty=True)]}
for title, choices in ("built in", {}), ("your own", plug_ins):
    fleet = simulate(gateways, labels, 3, 0, test=(test_rows, test_labels), infected=1, **choices)
    last_round = fleet.comparison.loc[0, 3]  # of seed 0
    print(title, last_round[["recall", "false_alarms", "auc"]].round(4), "", sep="\n")
print("The last report is in", fleet.save("own-experiment"))
