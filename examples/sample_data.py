"""Writes freezers.csv and flows.csv, for trying the examples before you bring your own files."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)


def freezer(name, minutes=3000):
    return pd.DataFrame(
        {
            "time": pd.date_range("2026-03-02", periods=minutes, freq="min"),
            "freezer": name,
            "temp_c": rng.normal(-18, 0.3, minutes).round(2),
            "current_a": rng.normal(2.4, 0.1, minutes).round(2),
        }
    )


def flows(label, count, bytes_a_packet):
    packets = 1 + rng.lognormal(3, 0.5, count).round()
    return pd.DataFrame(
        {
            "packets": packets,
            "bytes": (packets * bytes_a_packet * rng.normal(1, 0.08, count)).round(),
            "seconds": rng.lognormal(0, 0.5, count).round(3),
            "protocol": rng.choice(["tcp", "udp"], count),
            "label": label,
        }
    )


dairy, fish, meat = map(freezer, ["dairy", "fish", "meat"])
dairy.loc[1500:1530, "temp_c"] += 6  # a door is left open
fish.loc[2000:2200, "current_a"] = 2.41  # a sensor sticks
meat = meat.drop(range(2500, 2600))  # a link goes down
pd.concat([dairy, fish, meat]).sort_values("time").to_csv("freezers.csv", index=False)

traffic = pd.concat([flows("normal", 27_000, 500), flows("flood", 3000, 40)])
traffic.sample(frac=1, random_state=0).to_csv("flows.csv", index=False)
