# Raises the MTU from the shell, and receives jumbo frames as chains of ordinary buffers.
#
# Run: cx-testpmd -a emu,gen=9000,count=2000 -- --cmdline-file configs/jumbo.cmd
port stop all
port config 0 rx_offload scatter on
port config mtu 0 9000
port start all
show rxq info 0 0
start
wait
stop
quit
