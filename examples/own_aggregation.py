"""Replace the server's aggregation rule, where one gateway takes an attack for normal."""

import warnings

import numpy as np

from fedgrav import simulate
from fedgrav.federation.server.aggregation import vote


def by_rows(groups, profile, rng):
    """As in federated averaging, every group counts for as many rows as it holds."""
    return {gateway: own.counts for gateway, own in groups.items()}


rng = np.random.default_rng(0)
gateways = {f"site-{n}": rng.normal(10, 1, (1000, 4)) for n in range(4)}
gateways["site-0"][::5, 0] += 30
attack = rng.normal([40, 10, 10, 10], 1, (200, 4))

warnings.simplefilter("ignore")  # the vote warns of site-0
for rule in by_rows, vote:
    fleet = simulate(gateways, random_state=0, aggregation=rule)
    caught = np.mean(fleet.newcomer().verdict(attack) == "anomaly")
    print(f"{rule.__name__}: a newcomer catches {caught:.0%} of the attack")
