#!/usr/bin/env bash
# Flower's own deployment engine on one machine: a SuperLink, and a SuperNode for each file.
# It has no TLS and no keys, so it is only for a trial. Logs and results go to stock-flower.
#   stock_flower.sh north.csv south.csv ...
set -eu
checkout=$(realpath "$(dirname "$0")/..") here=$PWD/stock-flower link=127.0.0.1:18000 port=18000
mkdir "$here"
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT

export FLWR_HOME=$here FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1
printf '[superlink.trial]\naddress = "%s"\ninsecure = true\n' $link >"$here/config.toml"

# The apps import the installed fedgrav, so Flower need install nothing.
flower-superlink --insecure --port $port --disable-runtime-dependency-installation \
    &>"$here/superlink.log" &
until flwr ls trial &>/dev/null; do
    kill -0 $! # the SuperLink is still there
    sleep 1
done

for file in "$@"; do
    port=$((port + 1))
    flower-supernode --insecure --superlink $link --port $port \
        --node-config "data='$file'" &>"$here/supernode-$port.log" &
done

flwr run "$checkout" trial --stream --run-config "nodes=$# rounds=2 timeout=200 out='$here/results'"
test -f "$here/results/results.json" # flwr exits with 0 even if the run has failed
