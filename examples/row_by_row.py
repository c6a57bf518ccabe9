"""Detector in a loop, as in River: score each reading of a device, then learn from it.

python row_by_row.py freezers.csv
"""

import sys
from collections import defaultdict

import pandas as pd

from fedgrav import Detector

TIME, DEVICE = "time", "freezer"  # the other columns are readings

# With a window it also sees a sensor stick or grow noisy.
detectors = defaultdict(lambda: Detector(window="auto", random_state=0))
alarms_in_a_row = defaultdict(int)

for row in pd.read_csv(sys.argv[1]).to_dict("records"):
    time, device = row.pop(TIME), row.pop(DEVICE)
    detector = detectors[device]
    is_alarm = detector.score_one(row) > 0.5
    alarms_in_a_row[device] = alarms_in_a_row[device] + 1 if is_alarm else 0
    if alarms_in_a_row[device] == 20:  # one normal row in a thousand alarms, so wait for a run
        reason = detector.explain([row]).iloc[0]
        print(f"{time}  {device}: {reason['column']} ({reason['aspect']})")
    detector.learn_one(row)  # it leaves out what alarms
