"""The link's settings: each driver makes the same ones, and reads those that the other left."""

import json
import re

from ... import Guest, Model, expect_equal
from .._testpmd import SECONDS

OPTIONS = "uplink_follow=on"
"""For the one NIC whose link is set."""


def cxpmd(guest: Guest, nic: Model) -> None:
    if OPTIONS not in nic.device:
        return
    tool = f"cx-tool link -d {nic.address}"
    guest.run(
        f"""
        {tool} --down --speed 50000 --fec llrs --pause tx --trust dscp
        {tool} --up --speed auto --fec auto --trust pcp
        {tool} --speed 25000 --fec rs --pfc 3,4
        """,
        SECONDS,
    )


def linux(guest: Guest, nic: Model) -> None:
    if OPTIONS not in nic.device:
        return
    netdev = guest.netdev(nic)
    shown = guest.run(
        f"""
        ip link set {netdev} up
        ethtool {netdev}; ethtool --show-fec {netdev}; dcb pfc show dev {netdev} prio-pfc
        dcb pfc set dev {netdev} prio-pfc all:off
        dcb pfc set dev {netdev} prio-pfc 3:on 4:on
        dcb pfc set dev {netdev} prio-pfc all:off
        dcb app add dev {netdev} dscp-prio 26:3
        dcb app del dev {netdev} dscp-prio 26:3
        for kind in llrs rs auto; do ethtool --set-fec {netdev} encoding $kind; done
        ethtool -s {netdev} autoneg on
        ethtool -s {netdev} speed 25000 autoneg off
        ethtool -s {netdev} speed 50000 autoneg off
        ethtool --set-fec {netdev} encoding baser
        ethtool --pause {netdev} rx off tx on
        ip link set {netdev} down
        """,
        SECONDS,
    ).stdout
    seen = re.findall(r"(?:Speed|Auto-negotiation|Active FEC encoding): (\S+)|(\d):on", shown)
    expected = ["25000Mb/s", "off", "RS", "3", "4"]
    expect_equal(["".join(each) for each in seen], expected, "what Linux finds of our settings")


def check_what_linux_left(guest: Guest, nic: Model) -> None:
    """The NIC is on vfio-pci again."""
    tool = f"cx-tool link -d {nic.address} --json"
    before, after = map(json.loads, guest.run(f"{tool}; {tool} --up", SECONDS).stdout.splitlines())
    expect_equal([before["enabled"], before["up"]], [False, False], "the port at first")
    found = [after["speed_mbps"], after["autonegotiation"], after["fec"]["active"], after["pause"]]
    expect_equal(found, [50_000, False, "baser", {"rx": False, "tx": True}], "the link")


OURS = [cxpmd]
THEIRS = {"Linux": linux}
