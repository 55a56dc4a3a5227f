"""Linux's tunnel devices with their offloads on, and its LRO."""

import re

from ... import Lab, expect
from . import traffic
from .port import Port

_SIZE = 200_000
# The arguments of `ip link add`, for the addresses of the own end and of the other.
_OVER_IPV4 = {
    "VXLAN": "vxlan id 42 dstport 4789 noudpcsum remote {far}",
    "VXLAN on a further port": "vxlan id 42 dstport 8472 noudpcsum remote {far}",
    "GENEVE": "geneve id 42 noudpcsum remote {far}",
    "GRE with a key": "gre key 42 local {own} remote {far}",
    "Ethernet in GRE": "gretap local {own} remote {far}",
    "IP in IP": "ipip local {own} remote {far}",
}
_OVER_IPV6 = {
    "VXLAN": "vxlan id 42 dstport 4789 udp6zerocsumtx udp6zerocsumrx remote {far}",
    "GENEVE": "geneve id 42 udp6zerocsumtx udp6zerocsumrx remote {far}",
    "GRE": "ip6gre encaplimit none local {own} remote {far}",
    "IP in IP": "ip6tnl mode ipip6 encaplimit none local {own} remote {far}",
}


def check(lab: Lab, near: Port, far: Port) -> None:
    """The ports have the IPv6 addresses of `traffic.check_ipv6`."""
    for port in (near, far):
        # So that Linux goes by the card's verdict on a tunnel, and not by its sum of the frame.
        port.run("ethtool --offload cx rx on; ethtool --set-priv-flags cx rx_no_csum_complete on")
    for version, prefix, kinds in ((4, "10.0.0.", _OVER_IPV4), (6, "fd00::", _OVER_IPV6)):
        for name, arguments in kinds.items():
            with lab.check(f"{name} over IPv{version} has TSO and both checksums by the card"):
                _check_tunnel(near, far, arguments, prefix)
    with lab.check("LRO merges TCP, whose mended checksums Linux verifies in software"):
        _check_lro(near, far)


def _check_tunnel(near: Port, far: Port, arguments: str, prefix: str) -> None:
    for port, peer in ((near, far), (far, near)):
        kind = arguments.format(own=f"{prefix}{port.host}", far=f"{prefix}{peer.host}")
        port.run(f"ip link add tun up type {kind}; ip address add 10.0.9.{port.host}/24 dev tun")
    try:
        sent, received = traffic.transfer(near, far, f"10.0.9.{far.host}", _SIZE, "tso_inner")
    finally:
        for port in (near, far):
            port.run("ip link delete tun")
    segments = sent["model_lso_segments"]
    expect(received["rx_csum_unnecessary_inner"] >= segments, "Linux took few inner verdicts")


def _check_lro(near: Port, far: Port) -> None:
    far.run("ethtool --offload cx lro on rx off gro off")
    try:
        far.wait_for_link()
        expect(re.search(r"large-receive-offload: on", far.run("ethtool -k cx")), "LRO is off")
        _, received = traffic.transfer(near, far, far.ip, _SIZE)
    finally:
        far.run("ethtool --offload cx lro off rx on gro on")
    expect(received["rx_lro_bytes"] > _SIZE // 2, f"only {received['rx_lro_bytes']} were merged")
