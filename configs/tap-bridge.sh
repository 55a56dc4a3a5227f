#!/usr/bin/env bash
# Pings from one network namespace to another through tap-bridge.toml. It needs root, and leaves
# the host's own network alone. CX_TESTPMD names the program, if that is not on the PATH.
set -euo pipefail

name=cx-bridge-$$
forwarder=

finish() {
    if [[ -n $forwarder ]]; then
        # On SIGTERM it prints its statistics.
        kill "$forwarder" && wait "$forwarder"
    fi
    for part in middle left right; do ip netns delete "$name-$part"; done
}

for part in middle left right; do ip netns add "$name-$part"; done
trap 'set +e; finish' EXIT
ip netns exec "$name-middle" "${CX_TESTPMD:-cx-testpmd}" \
    --config "$(dirname "$0")/tap-bridge.toml" -- --duration 120 &
forwarder=$!

host=1
for side in left right; do
    until ip -n "$name-middle" link show "cx-$side" &>/dev/null; do
        kill -0 "$forwarder"
        sleep 0.05
    done
    ip -n "$name-middle" link set "cx-$side" netns "$name-$side"
    ip -n "$name-$side" address add "198.18.0.$((host++))/24" dev "cx-$side"
    ip -n "$name-$side" link set "cx-$side" up
done

ip netns exec "$name-left" ping -c 3 -i 0.2 -w 60 198.18.0.2
