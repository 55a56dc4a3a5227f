"""The link's state, speed and FEC, as ip and ethtool set them."""

import re

from ... import Lab, expect, expect_equal
from .._health import expect_quiet_kernel
from .port import Port, expect_soon

SLOW = "link_delay=200"
FIXED_PEER = "peer_speed=100000,peer_fec=off"
FOLLOWING = "uplink_follow=on"


def check(lab: Lab, slow: Port, with_fixed_peer: Port, following: Port) -> None:
    """The ports have the options above, and are left as they were."""
    with lab.check("ethtool sets the speed, by extended and by legacy modes"):
        _check_speed(slow)
        _set_speed(following, "speed 40000 autoneg off", 40_000)
        _set_speed(following, "autoneg on", 100_000)
    with lab.check("there is no link while the ends share no speed, or no FEC"):
        _check_mismatches(with_fixed_peer)
    with lab.check("with uplink_follow, the uplink vport goes down and to auto with the netdev"):
        following.model.mark("following")
        following.run("ip link set cx down; ip link set cx up")
        following.model.mark("traffic")
        following.wait_for_link()
        sent = following.model.commands("following")
        # The state is the high half of the last byte.
        states = [each["input"][-2] for each in sent if each["name"] == "MODIFY_VPORT_STATE"]
        expect_equal(states, ["0", "2"], "the states that Linux asked for")


def check_locked(lab: Lab, port: Port, peer: Port) -> None:
    """It leaves refused commands in the model's counts."""
    with lab.check("Linux goes on when the port's state and the vport's MTU are refused"):
        port.run("ip link set cx mtu 1500")
        port.wait_for_link()
        port.model.mark("locked")
        port.model.control("link lock")
        port.run("ip link set cx down; ip link set cx up; ip link set cx mtu 4000")
        port.model.control("link unlock")
        refused = {each["name"] for each in port.model.commands("locked") if each["status"]}
        expect_equal(refused, {"ACCESS_REG", "MODIFY_NIC_VPORT_CONTEXT"}, "what was refused")
        port.wait_for_link()
        port.ping(peer.ip)
        expect_quiet_kernel(
            port.guest, lambda text: re.search("failed, status|VPort MTU", text) is not None
        )


def _check_speed(port: Port) -> None:
    _set_speed(port, "speed 25000 autoneg off", 25_000)
    expect("Auto-negotiation: off" in port.run("ethtool cx"), "autonegotiation is still on")
    _expect_fec(port, "baser", "BaseR")
    _expect_fec(port, "auto", "RS")
    # Linux advertises this mode, 10000baseKR, through the legacy fields.
    _set_speed(port, "autoneg on advertise 0x80000", 10_000)
    _set_speed(port, "autoneg on", 100_000)


def _check_mismatches(port: Port) -> None:
    for wrong, right in [
        ("-s cx speed 25000 autoneg off", "-s cx autoneg on"),
        ("--set-fec cx encoding rs", "--set-fec cx encoding auto"),
    ]:
        port.run(f"ethtool {wrong}")
        port.wait_for_link(False)
        port.run(f"ethtool {right}")
        port.wait_for_link()


def _set_speed(port: Port, settings: str, speed: int) -> None:
    port.run(f"ethtool -s cx {settings}")
    expect_soon(lambda: f"Speed: {speed}Mb/s" in port.run("ethtool cx"), True, f"{speed} Mb/s")
    port.wait_for_link()


def _expect_fec(port: Port, encoding: str, active: str) -> None:
    def shown() -> list[str]:
        return re.findall(r"Active FEC encoding: (\w+)", port.run("ethtool --show-fec cx"))

    port.run(f"ethtool --set-fec cx encoding {encoding}")
    expect_soon(shown, [active], "the active FEC")
