#!/bin/sh
# Stock Flower with three nodes: a file, a running gateway and a missing file. Start it in
# namespaces of its own, in a folder that has north/site.csv and south/site.csv.
set -e
mkdir -p "$FLWR_HOME"
printf '[superlink.stock]\naddress = "127.0.0.1:8000"\ninsecure = true\n' >"$FLWR_HOME/config.toml"
flower-superlink --insecure --disable-runtime-dependency-installation >superlink.log 2>&1 &
fedgrav gateway --state pumps --follow south/site.csv --metrics none >gateway.log 2>&1 &
until fedgrav status --state pumps 2>&1 | grep -q '1 (0 warming up'; do sleep 2; done

port=9100
for config in 'data="north/site.csv"' 'state="pumps"' 'data="gone.csv"'; do
    port=$((port + 1))
    flower-supernode --insecure --superlink 127.0.0.1:8000 --port $port --node-config $config \
        >$port.log 2>&1 &
done
flwr run "$1" stock --stream --run-config "nodes=3 rounds=2 timeout=200 out='$PWD/out'"
flwr ls stock --format json >runs.json
