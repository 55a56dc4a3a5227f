# Keeps queue 0 for ARP, and spreads UDP over the three others with a flow rule.
#
# Run: cx-testpmd -a emu,gen=64,count=20000 -- --cmdline-file configs/rss.cmd
port stop all
port config all rxq 4
port config all txq 4
port start all

flow create 0 ingress pattern eth type is 0x0806 / end actions queue index 0 / end
flow create 0 priority 1 ingress pattern eth / ipv4 / udp / end actions count / rss types ipv4-udp end queues 1 2 3 end / end
flow list 0

start
wait
flow query 0 1 count
stop
quit
