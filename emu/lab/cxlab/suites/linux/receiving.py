"""Which frames a port takes, on which queue, and what it says about them."""

from collections import Counter

from ... import Lab, expect, expect_equal
from . import frames
from .port import PATIENCE, Port, expect_counts, expect_soon
from .traffic import MEGABYTE, transfer

_FLOWS = 64
_KEY_LENGTH = 40
_CLOCK_TOLERANCE = 0.5
# Linux's clock for a 1 GHz card loses this much whenever a busy host keeps it from looking for as
# long, since its sum then overflows.
_OVERFLOW_SECONDS = 2**33 / 1e9
_MOST_OVERFLOWS = 3


def check(lab: Lab, near: Port, far: Port) -> None:
    """`far` receives, on two queues."""
    for name, body in {
        "VLAN tags are inserted, stripped and filtered": _check_vlans,
        "RSS follows its indirection table and its key": _check_rss,
        "ntuple rules steer to a queue, and drop": _check_ntuple,
        "address lists, all-multicast and promiscuous mode let frames in": _check_addresses,
        "receive timestamps agree with the guest's clock": _check_timestamps,
    }.items():
        with lab.check(name):
            body(near, far)


def _check_vlans(near: Port, far: Port) -> None:
    for port in (near, far):
        port.run(
            "ip link add link cx name tagged up type vlan id 5\n"
            f"ip address add 10.0.5.{port.host}/24 dev tagged"
        )
    try:
        member, stranger = frames.udp(far.mac, vlan=5), frames.udp(far.mac, vlan=6)
        rises = near.send([member, stranger, stranger], to=far)
        expect_counts(rises, rx_packets=1, rx_removed_vlan_packets=1, rx_steer_missed_packets=2)
        far.run("ethtool -K cx rxvlan off rx-vlan-filter off")
        rises = near.send([member, stranger], to=far)
        expect_counts(rises, rx_bytes=2 * len(member), rx_removed_vlan_packets=0)
        far.run("ethtool -K cx rxvlan on rx-vlan-filter on")

        sent, received = transfer(near, far, f"10.0.5.{far.host}", MEGABYTE)
        expect(sent["tx_added_vlan_packets"], "the driver was given no tag to insert")
        expect_counts(received, rx_removed_vlan_packets=received["rx_packets"])
    finally:
        for port in (near, far):
            port.run("ip link delete tagged")


def _queues(rises: Counter[str]) -> list[int]:
    return [rises["rx0_packets"], rises["rx1_packets"]]


def _check_rss(near: Port, far: Port) -> None:
    flows = [frames.udp(far.mac, source=1024 + 37 * flow) for flow in range(_FLOWS)]

    def spread(settings: str) -> list[int]:
        far.run(f"ethtool -X cx {settings}")
        return _queues(near.send(flows, to=far))

    zeros = ":".join(["00"] * _KEY_LENGTH)
    mixed = bytes(byte * 151 % 256 for byte in range(1, _KEY_LENGTH + 1)).hex(":")
    expect_equal(spread("hfunc toeplitz weight 0 1"), [0, _FLOWS], "the spread by a table of ones")
    # A key of zeros hashes everything to the table's first entry.
    expect_equal(spread(f"equal 2 hkey {zeros}"), [_FLOWS, 0], "the spread by a key of zeros")
    counts = spread(f"hkey {mixed}")
    expect(min(counts) >= _FLOWS // 4, f"a good key spreads the flows as {counts}")


def _check_ntuple(near: Port, far: Port) -> None:
    steered, dropped, other = (frames.udp(far.mac, destination=port) for port in (70, 71, 72))
    far.run(
        "ethtool -X cx weight 1 0\n"
        "ethtool -K cx ntuple on\n"
        "ethtool -N cx flow-type udp4 dst-port 70 action 1 loc 0\n"
        "ethtool -N cx flow-type udp4 src-ip 192.0.2.0 m 0.0.0.255 dst-port 71 action -1 loc 1"
    )
    mixture = [steered] * 2 + [dropped] * 3 + [other] * 4
    rises = near.send(mixture, to=far)
    expect_counts(rises, rx0_packets=4, rx1_packets=2, model_dropped_by_rule=3)
    far.run(
        "ethtool -N cx delete 0\nethtool -N cx delete 1\nethtool -K cx ntuple off",
    )
    expect_equal(_queues(near.send(mixture, to=far)), [len(mixture), 0], "the spread without rules")
    far.run("ethtool -X cx default")


def _check_addresses(near: Port, far: Port) -> None:
    group, other_group, second = "01:00:5e:01:02:03", "01:00:5e:01:02:04", "02:00:00:00:aa:01"
    stranger = "02:00:00:00:aa:02"
    # Each address has its own power of two of frames, so one count tells which came.
    weights = {group: 1, other_group: 2, second: 4, stranger: 8}
    mixture = [frames.udp(mac) for mac, weight in weights.items() for _ in range(weight)]

    def admitted() -> list[str]:
        count = near.send(mixture, to=far)["rx_packets"]
        return [mac for mac, weight in weights.items() if count & weight]

    # On any card, Linux warns of promiscuous mode while tags are stripped.
    far.run("ethtool -K cx rxvlan off")
    for change, expected in {
        f"ip maddress add {group} dev cx; bridge fdb add {second} dev cx self": [group, second],
        "ip link set cx allmulticast on": [group, other_group, second],
        "ip link set cx promisc on": list(weights),
        "ip link set cx promisc off allmulticast off; "
        f"ip maddress delete {group} dev cx; bridge fdb delete {second} dev cx self": [],
    }.items():
        far.run(change)
        # The driver tells the card later, from a work queue.
        expect_soon(admitted, expected, f"what comes in after `{change}`")


def _check_timestamps(near: Port, far: Port) -> None:
    capture = far.start("exec tcpdump -i cx -p -n -tt -c 1 -j adapter_unsynced --immediate-mode")
    capture.wait_for("listening on", PATIENCE)
    expect("not supported" not in capture.stderr, f"tcpdump says: {capture.stderr}")
    # Linux set the card's clock from its own at the probe, and has counted its ticks since.
    shown = near.run(f"date +%s.%N; ping -c 1 -w 60 {far.ip} > /dev/null; date +%s.%N")
    start, end = map(float, shown.split())
    stamp = float(capture.wait(PATIENCE).stdout.split()[0])
    times = (stamp + lost * _OVERFLOW_SECONDS for lost in range(_MOST_OVERFLOWS + 1))
    inside = any(start - _CLOCK_TOLERANCE <= time <= end + _CLOCK_TOLERANCE for time in times)
    expect(inside, f"a frame sent between {start} and {end} is stamped {stamp}")
