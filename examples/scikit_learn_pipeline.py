"""Detector as the last step of a scikit-learn pipeline.

python scikit_learn_pipeline.py flows.csv
"""

import sys

import pandas as pd
from sklearn.metrics import classification_report
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fedgrav import Detector


def add_features(flows):
    """What you know of your data goes here. Detector needs no scaling, encoding or imputing."""
    return flows.assign(bytes_a_packet=flows["bytes"] / flows["packets"])


history, new = train_test_split(pd.read_csv(sys.argv[1]), random_state=0)
history = history[history["label"] == "normal"].drop(columns="label")
is_attack = new.pop("label") != "normal"

pipeline = make_pipeline(FunctionTransformer(add_features), Detector(random_state=0)).fit(history)
alarms = pipeline.predict(new) == -1
print(classification_report(is_attack, alarms, target_names=["normal", "attack"], digits=3))

print("Why the first five alarmed:")
print(pipeline[-1].explain(add_features(new[alarms].head()), top=1).round(2).to_string(index=False))
