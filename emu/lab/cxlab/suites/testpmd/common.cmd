# The commands that both programs are given. A line that starts with ## opens a check, and says how
# many frames must leave the port in it. After each plain `start`, the same 124 frames arrive,
# or 64 others if it is `tunneled`. If it is `isolated`, the program takes only those that leave.
# `without` names a count in which DPDK, unlike cxpmd, includes what the card adds to a packet.

## tx_first builds the same frames: 32
set fwd rxonly
set burst 16
set txpkts 100
set eth-peer 0 02:00:00:00:00:77
start tx_first 2
stop
set burst 32

## rxonly counts the same frames: 0
show port info all
show port summary all
start
stop

## io forwards the same bytes: 122
set fwd io
show config fwd
show config rxtx
start
show fwd stats all
show port xstats all
stop

## mac: 122
set fwd mac
start
stop

## macswap: 122
set fwd macswap
start
stop

## 5tswap: 122
set fwd 5tswap
start
stop

## icmpecho: 2
set fwd icmpecho
start
stop

## csum in software finds and mends the same checksums: 122
set fwd csum
start
stop

## csum and TSO by the card, with a larger MTU: 134 without TX-packets without TX-bytes
port stop all
port config mtu 0 3000
csum set ip hw 0
csum set udp hw 0
csum set tcp hw 0
tso set 400 0
port start all
set fwd csum
start
stop

## tags are stripped and inserted: 124 without TX-bytes
port stop all
vlan set strip on 0
tx_vlan set 0 77
port start all
set fwd macswap
start
stop

## four queues get the same shares from one key: 124
port stop all
vlan set strip off 0
tx_vlan reset 0
port config all rxq 4
port config all txq 4
port config all rxd 512
port start all
port config 0 rss-hash-key ipv4-udp 000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f2021222324252627
# DPDK uses a new key only in the rules that it makes afterwards.
set promisc all off
set promisc all on
show port 0 rss-hash key
set fwd io
start
stop

## flow rules steer, drop and count alike: 114
flow validate 0 ingress pattern eth / ipv4 / end actions drop / end
flow create 0 ingress pattern eth / ipv4 / tcp dst is 80 / end actions count / drop / end
flow create 0 priority 1 ingress pattern eth / ipv4 src spec 192.0.2.0 src prefix 28 / udp / end actions count / queue index 3 / end
flow create 0 ingress pattern eth / ipv6 / end actions rss types ipv6-udp end key 000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f2021222324252627 key_len 40 queues 1 2 end / end
start
flow list 0
flow query 0 0 count
flow query 0 1 count
stop
flow destroy 0 rule 0
flow flush 0

## rules rewrite the same bytes, in both spellings: 124
flow create 0 ingress pattern eth / ipv4 / tcp / end actions set_mac_src mac_addr 02:00:00:00:0a:01 / set_mac_dst mac_addr 02:00:00:00:0a:02 / set_ipv4_src ipv4_addr 10.1.1.1 / set_tp_dst port 8080 / dec_ttl / queue index 1 / end
flow create 0 ingress pattern eth / ipv6 / udp / end actions set_ipv6_dst ipv6_addr fd00::77 / set_ttl ttl_value 9 / set_ipv6_dscp dscp_value 46 / set_tp_src port 99 / queue index 2 / end
flow create 0 ingress pattern eth / ipv4 src spec 192.0.2.16 src prefix 28 / udp / end actions modify_field op set dst_type ipv4_dst src_type value src_value 0a020304 width 32 / modify_field op set dst_type udp_port_src src_type value src_value 1234 width 16 / modify_field op add dst_type ipv4_ttl src_type value src_value ff width 8 / queue index 3 / end
flow create 0 ingress pattern eth / ipv4 / icmp type is 8 code is 0 / end actions set_ipv4_dscp dscp_value 10 / flag / count / queue index 1 / end
start
flow list 0
flow query 0 3 count
stop
flow flush 0

## rules match the same tunnels and inner headers: 56 tunneled
flow create 0 ingress pattern eth / ipv4 / udp / vxlan vni is 43 / end actions count / drop / end
flow create 0 ingress pattern eth / ipv6 / udp / vxlan / eth / ipv4 dst is 10.0.0.2 / tcp dst is 80 / end actions count / queue index 1 / end
flow create 0 ingress pattern eth / ipv4 / udp / geneve vni is 42 / eth / ipv4 / end actions count / drop / end
flow create 0 ingress pattern eth / ipv6 / gre protocol is 0x0800 / gre_key value is 43 / end actions count / drop / end
flow create 0 ingress pattern eth / ipv4 / nvgre tni is 42 / eth / ipv6 / end actions count / drop / end
start
flow list 0
flow query 0 0 count
flow query 0 1 count
flow query 0 2 count
flow query 0 3 count
flow query 0 4 count
stop
flow flush 0

## inner RSS spreads tunnels alike: 64 tunneled
flow create 0 ingress pattern eth / ipv4 / udp / vxlan / eth / ipv4 / tcp / end actions rss level 2 types ipv4-tcp end key 6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa key_len 40 queues 0 1 2 3 end / end
flow create 0 ingress pattern eth / ipv6 / gre / ipv6 / end actions rss level 2 types ipv6-udp ipv6-tcp end key 6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa key_len 40 queues 0 1 2 3 end / end
flow create 0 priority 1 ingress pattern eth / end actions queue index 0 / end
start
stop
flow flush 0

## the same frames come out of tunnels: 64 tunneled
set raw_decap 1 eth / ipv6 / gre / gre_key / end_set
set raw_encap 1 eth src is 02:00:00:00:0b:01 dst is 02:00:00:00:0b:02 type is 0x0800 / end_set
flow create 0 ingress pattern eth / ipv4 / udp / vxlan vni is 42 / eth / ipv4 / end actions vxlan_decap / set_ttl ttl_value 7 / queue index 1 / end
flow create 0 ingress pattern eth / ipv4 / nvgre / end actions nvgre_decap / queue index 2 / end
flow create 0 ingress pattern eth / ipv6 / gre protocol is 0x0800 / ipv4 / end actions raw_decap index 1 / raw_encap index 1 / queue index 3 / end
flow create 0 priority 1 ingress pattern eth / end actions queue index 0 / end
start
stop
flow flush 0

## egress rules encapsulate, rewrite and drop alike: 123
set vxlan-with-vlan ip-version ipv4 vni 4 udp-src 5 udp-dst 4789 ip-src 203.0.113.1 ip-dst 203.0.113.2 vlan-tci 34 eth-src 02:00:00:00:0c:01 eth-dst 02:00:00:00:0c:02
flow create 0 egress pattern eth / ipv4 / tcp / end actions vxlan_encap / end
set vxlan ip-version ipv6 vni 7 udp-src 6 udp-dst 4789 ip-src fd09::1 ip-dst fd09::2 eth-src 02:00:00:00:0c:01 eth-dst 02:00:00:00:0c:02
flow create 0 egress pattern eth / ipv6 dst is 2001:db8::2 / end actions vxlan_encap / end
set raw_decap 2 eth / end_set
set raw_encap 2 eth src is 02:00:00:00:0c:01 dst is 02:00:00:00:0c:02 / ipv4 src is 203.0.113.1 dst is 203.0.113.2 ttl is 33 / gre protocol is 0x86dd / end_set
flow create 0 egress pattern eth / ipv6 dst is 2001:db8::3 / end actions raw_decap index 2 / raw_encap index 2 / end
flow create 0 egress pattern eth / ipv4 src is 192.0.2.9 / udp / end actions set_ipv4_src ipv4_addr 10.9.9.9 / end
flow create 0 egress pattern eth / ipv4 src is 192.0.2.10 / udp / end actions count / drop / end
start
flow list 0
flow query 0 4 count
stop
flow flush 0

## an isolated port receives only by its rules: 10 isolated
port stop all
flow isolate 0 true
port start all
flow create 0 ingress pattern eth / ipv6 / end actions queue index 1 / end
start
stop
flow flush 0
port stop all
flow isolate 0 false
port config all rxq 1
port config all txq 1
port start all

# Here DPDK counts bytes more than once: when a packet's offloads end an eMPW early,
# `mlx5_tx_burst_empw_simple` starts the next one without clearing its sum.
## csum mends the checksums inside tunnels alike: 64 tunneled without TX-bytes
port stop all
tso set 0 0
csum parse-tunnel on 0
csum set outer-ip hw 0
port start all
set fwd csum
start
stop

## TSO cuts the same segments inside tunnels: 84 tunneled without TX-packets without TX-bytes
port stop all
tunnel_tso set 400 0
port start all
start
stop
