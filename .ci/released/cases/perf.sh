#!/usr/bin/env bash
# cx-perf's tests, flags and results.
here=(-d emu --local --timeout 120)

for test in send-lat write-lat read-lat atomic-lat; do cx-perf $test "${here[@]}" -n 5; done
for test in send-bw write-bw read-bw atomic-bw; do cx-perf $test "${here[@]}" -n 5 -c DC; done
cx-perf send-lat "${here[@]}" -n 5 --rate 1000 --json >latency.json
cx-perf write-bw "${here[@]}" -n 5 --verify --json >bandwidth.json
cx-perf fanout "${here[@]}" -n 20 --peers 2 --dcis 2 --plot plot.svg --json >fanout.json
cx-perf eth-lat "${here[@]}" -n 2 -a
cx-perf eth-lat "${here[@]}" -n 2 --all

cx-perf send-bw "${here[@]}" -m 512 -F -c RC -s 1K -D 0.05 -q 2 -t 16 -r 32 -I 64 -l 2 -Q 2 -S 1 \
    -u 20 --report_gbits
cx-perf send-bw --device emu --local --timeout 120 --loopback --mtu 512 --CPU-freq \
    --connection dc --size 64 --iters 16 --warmup 2 --qp 2 --tx-depth 16 --rx-depth 32 \
    --inline_size 64 --post_list 2 --cq-mod 2 --sl 1 --tclass 4 --qp-timeout 20 --report-gbits
cx-perf atomic-lat --ib-dev emu --local --timeout 120 --duration 0.05 -A FETCH_AND_ADD
cx-perf atomic-lat "${here[@]}" -n 5 --atomic_type CMP_AND_SWAP

cx-perf read-lat -d emu,link=switch --timeout 120 --bind 127.0.0.1 --port 0 --cores "$CPU" 2>server &
server=$!
until port=$(grep -oP '127\.0\.0\.1:\K\d+' server); do kill -0 $server && sleep 0.05 || exit; done
cx-perf read-lat -d emu,link=switch --timeout 120 -n 5 -p "$port" 127.0.0.1
wait $server
