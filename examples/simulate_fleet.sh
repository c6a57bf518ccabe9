#!/usr/bin/env bash
# Deal the rows of a file to many gateways, and federate them: first in one process, and then on
# Flower's simulation engine, which is slower and needs `pip install ".[ray]"`.
#   simulate_fleet.sh flows.csv [GATEWAYS]
set -eu
data=$(realpath "$1") gateways=${2:-100} checkout=$(dirname "$0")/..

fedgrav simulate "$data" --nodes "$gateways" --rounds 3 --out in-process

export FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION=1  # the apps import the installed fedgrav
export FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 RAY_USAGE_STATS_ENABLED=0
rm -f on-flower/results.json

# Flower leaves its local SuperLink running afterwards, for the next run.
flwr run "$checkout" --stream --federation-config "num-supernodes=$gateways" \
    --run-config "data='$data' rounds=3 out='$PWD/on-flower'"
test -f on-flower/results.json  # flwr exits with 0 even if the run has failed
