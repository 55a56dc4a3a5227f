#!/usr/bin/env bash
# cx-emu's options, control lines and trace.
cx-emu --vfio-user nic.sock emu,gen=64,count=1 --control control.sock --hold \
    --trace trace.json --trace-wqes &
emu=$!
until [[ -S control.sock ]]; do kill -0 $emu && sleep 0.05 || exit; done
python3 "$RELEASED/emu_client.py" >stats.json
wait $emu
