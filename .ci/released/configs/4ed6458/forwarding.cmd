# Sends frames back where they came from, and looks at the counters.
#
# Run: cx-testpmd -a emu,gen=64,count=20000 -- --cmdline-file configs/forwarding.cmd
show port summary all
set fwd macswap
start
# With a card, let time pass instead: sleep 10
wait
show port stats all
show port drops all
stop
quit
