"""Pause, priority flow control and trust, as ethtool and dcb set them."""

import json

from ... import Lab, expect_equal
from . import frames
from .port import Port, expect_counts, expect_soon

# This many quanta last 256 us at 100 Gb/s.
_QUANTA = 50_000


def check(lab: Lab, near: Port, far: Port) -> None:
    """`far` receives, and is left with PFC on."""
    with lab.check("pause and PFC are set, and their frames counted"):
        _check_pause(near, far)
    with lab.check("frames are counted by PCP, or by DSCP once that is trusted"):
        _check_trust(near, far)


def _check_pause(near: Port, far: Port) -> None:
    def pause() -> list[bool]:
        (shown,) = json.loads(far.run("ethtool --json --show-pause cx"))
        return [shown["rx"], shown["tx"]]

    both = [frames.pause(_QUANTA), frames.priority_pause(3, _QUANTA)]
    far.run("ethtool --pause cx rx on tx off")
    expect_equal(pause(), [True, False], "pause on receiving and on sending")
    rises = near.send(both, to=far)
    expect_counts(rises, rx_mac_control_phy=2, rx_pause_ctrl_phy=1, rx_global_pause=1, rx_packets=0)

    far.run("dcb pfc set dev cx prio-pfc 3:on")
    expect_equal(pause(), [False, False], "pause beside PFC")
    far.wait_for_link()
    expect_counts(near.send(both, to=far), rx_prio3_pause=1, rx_global_pause=0)
    expect_soon(lambda: far.counters()["rx_prio3_pause_duration"], 256, "the microseconds paused")


def _check_trust(near: Port, far: Port) -> None:
    marked = [frames.udp(far.mac, vlan=5 << 13 | 9, dscp=26)]
    expect_counts(near.send(marked, to=far), rx_prio5_packets=1, rx_prio5_bytes=len(marked[0]) + 4)
    expect_counts(near.counters(), tx_prio5_packets=1)
    far.run("dcb app add dev cx dscp-prio 26:6")
    expect_counts(near.send(marked, to=far), rx_prio5_packets=0, rx_prio6_packets=1)
    far.run("dcb app del dev cx dscp-prio 26:6")
    expect_counts(near.send(marked, to=far), rx_prio5_packets=1, rx_prio6_packets=0)
