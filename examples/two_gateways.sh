#!/usr/bin/env bash
# A real fleet on one machine: a server, Mosquitto, and two gateways that each watch a camera.
# An attack is labelled at the north gateway, and then named at the south one.
# It needs mosquitto and nginx, takes a minute or two, and keeps its files and logs in two-gateways.
set -eu
examples=$(realpath "$(dirname "$0")") port=18830 PATH=$PATH:/usr/sbin
declare -A cameras
mkdir two-gateways
cd two-gateways
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT

# start NAME COMMAND...: runs it in the background, with its output in NAME.log.
start() {
    "${@:2}" &>"$1.log" &
    started+=($!)
}

# await PATTERN COMMAND...: repeats the command until it prints the pattern, and shows that line.
await() {
    until "${@:2}" 2>/dev/null | grep -E -m 1 "$1"; do
        for process in "${started[@]}"; do
            kill -0 "$process" 2>/dev/null || give_up "a process has ended"
        done
        ((SECONDS < 300)) || give_up "five minutes have passed"
        sleep 2
    done
}

give_up() {
    tail -n 3 ./*.log >&2
    echo "Giving up, since $1. The logs are in $PWD." >&2
    exit 1
}

echo "== Make a fleet, with short rounds, and start its server"
start mosquitto mosquitto -p $port
fedgrav fleet init --address 127.0.0.1
echo 'listen = "127.0.0.1"
round_seconds = 5' >>fleet/server.toml
start server fedgrav server

echo "== Enrol and start two gateways"
for site in north south; do
    fedgrav fleet add $site
    start $site fedgrav gateway --state $site --join $site.bundle \
        --mqtt mqtt://127.0.0.1:$port --topic "$site/#" --metrics none
    start $site-camera python "$examples/camera.py" $site/camera $port
    cameras[$site]=$!
done

echo "== Wait for them to learn what is normal"
for site in north south; do
    await '1 \(0 warming up' fedgrav status --state $site
done

echo "== Flood the north, and label the incident"
kill -USR1 "${cameras[north]}"
incident=$(await 'high' fedgrav incidents --state north)
echo "$incident"
read -r number _ <<<"$incident"
fedgrav label "$number" flood --state north

echo "== Wait for the name to reach the south"
await 'can name.*flood' fedgrav status --state south

echo "== Flood the south"
kill -USR1 "${cameras[south]}"
await 'high.*\[flood\]' fedgrav incidents --state south
