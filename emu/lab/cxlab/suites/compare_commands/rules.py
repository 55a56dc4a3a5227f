"""Flow rules, one at a time: our entries, rewrites, reformats and TIRs against a real driver's.

DPDK's are those of its group 0, which go through the firmware. Linux's are those of `tc flower`.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from ... import Guest, Lab, Machine, Model, expect, expect_equal
from .. import _pcap
from .._cable import FarEnd, cable
from .._dpdk import load_drivers, testpmd
from .._frames import PORT_MAC, TCP, Frame
from .._health import expect_no_trouble
from .._testpmd import SECONDS, Testpmd, at_prompt
from . import reasons
from .compare import Comparison
from .decode import Decoder

_KINDS = (
    "CREATE_FLOW_GROUP SET_FLOW_TABLE_ENTRY ALLOC_MODIFY_HEADER_CONTEXT "
    "ALLOC_PACKET_REFORMAT_CONTEXT CREATE_TIR"
).split()
_QUEUES = "--rxq=2 --txq=2"
_MAC = "02:00:00:00:0a:01"
_SETTINGS = f"""
    set vxlan ip-version ipv6 vni 4 udp-src 5 udp-dst 4789 ip-src ::1 ip-dst ::2 eth-src {_MAC} \
        eth-dst {PORT_MAC}
    set raw_decap 0 eth / end_set
    set raw_encap 0 eth src is {_MAC} / ipv4 dst is 2.2.2.2 ttl is 9 / gre protocol is 0x0800 / \
        end_set
    set raw_decap 1 eth / ipv4 / gre / end_set
    set raw_encap 1 eth dst is {_MAC} type is 0x0800 / end_set
"""
# The direction, the items after `eth`, and the actions. Debian's DPDK refuses every rule for IP in
# IP, and drops the key from the header of `nvgre_encap`.
_OF_DPDK = [
    "ingress | ipv4 / udp / vxlan vni is 0x123456 | queue index 1",
    f"ingress | ipv6 / udp / vxlan / eth dst is {_MAC} / vlan vid is 5 / ipv4 src is 1.2.3.4 / "
    "tcp dst is 80 | flag / queue index 1",
    "ingress | ipv4 / udp / geneve vni is 9 protocol is 0x6558 / eth / ipv6 / udp src is 7 | drop",
    "ingress | ipv4 / gre protocol is 0x0800 c_rsvd0_ver spec 0x2000 c_rsvd0_ver mask 0xa000 / "
    "gre_key value is 77 / ipv4 | drop",
    "ingress | ipv6 / nvgre tni is 0xabcdef | mark id 5 / queue index 0",
    "ingress | ipv4 / icmp type is 3 code is 4 | drop",
    "ingress | ipv6 / icmp6 type is 135 | drop",
    "ingress | ipv4 fragment_offset spec 1 fragment_offset last 0x3fff fragment_offset mask 0x3fff"
    " | drop",
    "ingress | ipv4 / udp / vxlan / eth / ipv6 / tcp | "
    "rss level 2 types ipv6-tcp end queues 0 1 end",
    f"ingress | ipv4 / tcp | set_mac_src mac_addr {_MAC} / set_mac_dst mac_addr {PORT_MAC} / "
    "set_ipv4_src ipv4_addr 1.2.3.4 / set_ipv4_dst ipv4_addr 5.6.7.8 / set_tp_src port 1 / "
    "set_tp_dst port 2 / set_ipv4_dscp dscp_value 46 / dec_ttl / queue index 1",
    "ingress | ipv6 / udp | set_ipv6_src ipv6_addr 1:2:3:4:5:6:7:8 / set_ipv6_dst ipv6_addr ::9 / "
    "set_tp_src port 3 / set_tp_dst port 4 / set_ttl ttl_value 5 / queue index 1",
    "ingress | ipv4 / udp | modify_field op set dst_type udp_port_dst src_type value src_value 1234"
    " width 16 / modify_field op set dst_type ipv4_ttl src_type value src_value 09 width 8 / "
    "queue index 1",
    "ingress | ipv4 / udp / vxlan / eth / ipv4 | vxlan_decap / dec_ttl / queue index 1",
    "ingress | ipv4 / gre / ipv4 | raw_decap index 1 / raw_encap index 1 / queue index 1",
    "ingress | ipv4 dst is 9.9.9.9 | count / queue index 1",
    "egress | ipv4 / tcp | vxlan_encap",
    "egress | ipv6 / udp | set_tp_dst port 9 / vxlan_encap",
    "egress | ipv4 / udp | raw_decap index 0 / raw_encap index 0",
    "egress | ipv4 src is 1.1.1.1 | count / drop",
]
# Ours in the same form, with any attributes before the direction; and that for `tc filter`.
_OF_LINUX = {
    "ingress | type is 0x88a8 / vlan vid is 7 / vlan vid is 8 pcp is 3 / ipv4 | count / drop": (
        "protocol 802.1ad flower skip_sw vlan_id 7 vlan_ethtype 802.1q cvlan_id 8 cvlan_prio 3 "
        "cvlan_ethtype ip action drop"
    ),
    "ingress | ipv4 / sctp | count / drop": "protocol ip flower skip_sw ip_proto sctp action drop",
    "ingress | ipv4 / icmp type is 13 code is 1 | count / drop": "protocol ip flower skip_sw "
    "ip_proto icmp type 13 code 1 action drop",
    "ingress | ipv6 has_frag_ext is 1 | count / drop": "protocol ipv6 flower skip_sw ip_flags frag "
    "action drop",
    "ingress | ipv4 / udp dst is 1 | count / jump group 1": "protocol ip flower skip_sw "
    "ip_proto udp dst_port 1 action goto chain 1",
    "group 1 ingress | ipv4 / udp src is 2 | count / drop": "chain 1 protocol ip flower skip_sw "
    "ip_proto udp src_port 2 action drop",
    "group 1 priority 1 ingress | ipv4 | count / queue index 0": "",
    "ingress | ipv4 / udp dst is 3 | count / mark id 4": "protocol ip flower skip_sw ip_proto udp "
    "dst_port 3 action skbedit mark 5",
    "ingress | ipv4 / tcp dst is 4 | dec_ttl / set_ipv4_src ipv4_addr 1.2.3.4 / set_tp_dst port 80"
    " / count": "protocol ip flower skip_sw ip_proto tcp dst_port 4 action pedit ex munge ip ttl "
    "dec munge ip src set 1.2.3.4 munge tcp dport set 80 pipe action csum ip tcp pipe action pass",
}


class Rules:
    """Compares what each side sent between the marks of one rule."""

    def __init__(self, lab: Lab, decoder: Decoder) -> None:
        self._lab = lab
        self._decoder = decoder
        self._comparison = Comparison(reasons.load(reasons.FOLDER / "rules"))

    def compare(self, rules: Sequence[str], ours: Model, theirs: Model, driver: str) -> None:
        """Each side has made `rules`, under `_mark`."""
        for index, rule in enumerate(rules):
            with self._lab.check(f"as {driver} does: {_command(rule).split(' ', 3)[3][:110]}"):
                sent = [
                    self._decoder.commands(
                        (c for c in nic.commands(_mark(who, index)) if c["name"] in _KINDS), who
                    )
                    for nic, who in ((ours, f"like-{driver}"), (theirs, driver))
                ]
                expect(all(any("ENTRY" in c.kind for c in side) for side in sent), "no entry")
                found = map(str, self._comparison.unexplained(sent[0], sent[1]))
                expect_equal(sorted(found), [], "what differs with no reason, our value first,")

    def check_reasons(self) -> None:
        """For when all have been compared."""
        with self._lab.check("every reason for a rule's difference is used"):
            expect_equal([each.place for each in self._comparison.unused], [], "what is left over")


def _mark(driver: str, index: int) -> str:
    return f"{driver}-rule-{index}"


def _command(rule: str) -> str:
    attributes, items, actions = rule.split(" | ")
    items = items if items.startswith("type ") else f"/ {items}"
    return f"flow create 0 {attributes} pattern eth {items} / end actions {actions} / end"


def _create_each(program: Testpmd, nic: Model, who: str, rules: Sequence[str]) -> None:
    for index, rule in enumerate(rules):
        nic.mark(_mark(who, index))
        expect("created" in program.command(_command(rule)), f"{who} refused {rule}")
        nic.mark("between")
        program.command("flow flush 0")


def check(lab: Lab, decoder: Decoder) -> None:
    """Boots a guest on the old kernel, which serves DPDK as well as a newer one."""
    rules = Rules(lab, decoder)
    with ExitStack() as cleanup:
        cables = [cleanup.enter_context(cable(lab, name)) for name in ("ours", "theirs")]
        nics = [replace(each.nic, trace=True) for each in cables]
        guest = cleanup.enter_context(lab.guest(*nics, machine=Machine(old_kernel=True)))
        ours, theirs = (each.plug(nic) for each, nic in zip(cables, guest.nics, strict=True))
        guest.run(f"cx-tool bind {ours.model.address}", SECONDS)
        # Isolated, so that a table which a rule makes it replace has no filters to copy.
        command = f"cx-testpmd -a {ours.model.address} -- -i {_QUEUES} --flow-isolate-all"
        cxpmd = cleanup.enter_context(at_prompt(guest, command))
        load_drivers(guest)
        with testpmd(guest, {theirs.model: ""}, _QUEUES) as dpdk:
            for program, end, who in ((cxpmd, ours, "like-DPDK"), (dpdk, theirs, "DPDK")):
                program.command(_SETTINGS)
                _create_each(program, end.model, who, _OF_DPDK)
        rules.compare(_OF_DPDK, ours.model, theirs.model, "DPDK")
        _check_flower(lab, guest, cxpmd, (ours, theirs), rules)
        rules.check_reasons()
        with lab.check("the models saw no fault in any rule"):
            for nic in guest.nics:
                expect_no_trouble(nic)


def _check_flower(
    lab: Lab, guest: Guest, cxpmd: Testpmd, ends: tuple[FarEnd, FarEnd], rules: Rules
) -> None:
    ours, theirs = ends
    netdev = guest.netdev(theirs.model)
    guest.run(
        f"ethtool --offload {netdev} hw-tc-offload on rxvlan off gro off\n"
        f"ip link set {netdev} up promisc on; tc qdisc add dev {netdev} ingress",
        SECONDS,
    )
    paired: Mapping[str, str] = {rule: line for rule, line in _OF_LINUX.items() if line}
    _create_each(cxpmd, ours.model, "like-Linux", list(paired))
    cxpmd.command("\n".join(["flow isolate 0 off", *map(_command, _OF_LINUX)]))
    for index, line in enumerate(paired.values()):
        theirs.model.mark(_mark("Linux", index))
        guest.run(f"tc filter add dev {netdev} ingress {line}", SECONDS)
    theirs.model.mark("between")
    rules.compare(list(paired), ours.model, theirs.model, "Linux")

    with lab.check("under those rules, Linux receives the bytes that cx-testpmd forwards"):
        dropped, kept = _frames()
        capture = f"exec tcpdump -i {netdev} -Q in -c {len(kept)} -w flower.pcap"
        listening = guest.start(capture)
        listening.wait_for("listening on", SECONDS)
        cxpmd.command("start")
        for end in ends:
            end.send(dropped + kept)
        listening.wait(SECONDS)
        forwarded = sorted(ours.receive(len(kept)))
        _pcap.expect_frames(forwarded, sorted(_pcap.read(lab.shared / "flower.pcap")))
        expect_equal(len(set(kept) - set(forwarded)), 1, "the number of rewritten frames")


def _frames() -> tuple[list[bytes], list[bytes]]:
    """Those that the rules drop, and those that they let through."""

    def double(outer: int, inner: int) -> bytes:
        frame = bytes(Frame(vlan=inner))
        return frame[:12] + b"\x88\xa8" + outer.to_bytes(2) + frame[12:]

    six = Frame(source="fd00::1", destination="fd00::2")
    dropped = [
        Frame(protocol=132),
        Frame(b"\x0d\x01" + bytes(30), protocol=1),
        replace(six, protocol=44, payload=b"\x11\0\0\x01" + bytes(28)),
        Frame(source_port=2, destination_port=1),
    ]
    kept = [
        Frame(b"\x0d\x02" + bytes(30), protocol=1),
        six,
        Frame(source_port=3, destination_port=1),
        Frame(source_port=2, destination_port=3),
        Frame(protocol=TCP, destination_port=4),
    ]
    return [double(7, 0x6008), *map(bytes, dropped)], [double(7, 8), *map(bytes, kept)]
