#!/bin/sh
# Runs a command on the head of a Ray cluster of two nodes. Start it in namespaces of its own:
# the worker gets another network, and a veth pair between the two is the only link of either.
set -e
PATH=$PATH:/usr/sbin:/sbin
hostname head
unshare --net --uts sleep infinity &
holder=$!
on_worker() { nsenter --target $holder --net --uts "$@"; }
while [ "$(readlink /proc/$holder/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.1; done

ip link add near type veth peer name far netns $holder
ip address add 192.0.2.1/30 dev near
ip link set near up
on_worker sh -ec 'hostname worker; ip link set lo up; ip address add 192.0.2.2/30 dev far; ip link set far up'

small="--num-cpus=1 --object-store-memory=100000000"
ray start --head --node-ip-address=192.0.2.1 --include-dashboard=false $small
on_worker ray start --address=192.0.2.1:6379 --node-ip-address=192.0.2.2 $small
RAY_ADDRESS=192.0.2.1:6379 "$@"
