#!/usr/bin/env bash
# The examples of each release, run as they say.
for file in "$RELEASED"/configs/*/*; do
    ln -sfn "$(dirname "$file")" configs
    # The one without such a line needs root for its devices.
    line=$(sed -n 's/^# Run: cx-testpmd //p' "$file")
    read -ra words <<<"${line:--a emu --config configs/${file##*/} -- -i}"
    cx-testpmd "${words[@]}"
done

# The file's own keys, and each kind of value. Its other keys are the long options.
cat >all.toml <<END
format = 1
cores = "$CPU"
no-huge = true
no_pci = false
rxq = 2
txq = "2"
rxd = 2_048
burst = 0x40
duration = 600.5
portmask = 0x3
tx-offloads = "0x8002"
txpkts = [64, 128]
tx-ip = ["198.19.0.1", "198.19.0.2"]
tx-udp = "7,8"
forward-mode = "mac"
socket-mem = "1024,1024"
commands = ["show config fwd", "show config rxtx"]

[[port]]
device = "emu,gen=64,count=10"
eth-peer = "02:00:00:00:00:AB"

[[port]]
device = "emu,gen=64,count=10"
eth_peer = "02-00-00-00-00-CD"
END
cx-testpmd --config all.toml >out
grep -q 'peer=02:00:00:00:00:AB' out
grep -q 'burst=64' out
grep -q 'TX-packets: 20 ' out
printf 'core-mask = 0x%x\n' $((1 << CPU)) >mask.toml
cx-testpmd -a emu -- -i --config mask.toml
