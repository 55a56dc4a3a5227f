# The commands that both programs are given. A line that starts with ## opens a check, and says how
# many frames must leave the port in it. After each plain `start`, the same 124 frames arrive.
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
