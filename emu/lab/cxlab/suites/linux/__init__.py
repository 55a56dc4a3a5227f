"""Debian's mlx5_core and mlx5_ib, with its network stack, on every profile of the model."""

import re

from ... import Guest, Lab, Machine, Nic, expect, expect_equal
from .._health import expect_no_trouble, expect_quiet_kernel
from .._linux import FEW_KEYS
from . import firmware, link, module, priorities, receiving, traffic, tunnels
from .port import Port

_LOAD_SECONDS = 300
# The first two share one cable, and the others another. Each has its speed in Mb/s.
_CARDS = [
    ("cx6dx", 100_000),
    ("cx6dx", 100_000),
    ("cx5", 100_000),
    ("cx4lx", 25_000),
    ("vf", 100_000),
    ("cx7", 100_000),
]
_OPTIONS = {0: link.SLOW, 1: link.FIXED_PEER, 2: f"{link.FOLLOWING},{module.SLOW_SLOT}"}
# Linux says this of a real ConnectX-4 Lx with the traced firmware too, whose capabilities lack
# `device_frequency_khz` and `self_lb_en_modifiable`.
_OF_OLD_FIRMWARE = ("invalid device_frequency_khz", "Self loop back prevention is not supported")


def run(lab: Lab) -> None:
    links = [lab.link()] * 2 + [lab.link()] * (len(_CARDS) - 2)
    nics = [
        Nic(f"emu,profile={profile},link={links[index]},{_OPTIONS.get(index, '')}", trace=True)
        for index, (profile, _) in enumerate(_CARDS)
    ]
    nics[0] = Nic(f"{nics[0].device},health=warning", trace=True)
    with lab.guest(*nics, machine=Machine(hugepages=0, timeout=1200)) as guest:
        with lab.check("mlx5_core and mlx5_ib probe every profile quietly"):
            _load(guest, "probe", FEW_KEYS)
        ports = [Port(lab, guest, index) for index in range(len(nics))]
        with lab.check("each netdev and each RDMA port comes up with link and speed"):
            for port, (profile, speed) in zip(ports, _CARDS, strict=True):
                port.wait_for_link()
                shown = int(port.run("cat /sys/class/net/cx/speed"))
                expect_equal(shown, speed, f"the speed of {profile}")
                rdma = port.run("cat /sys/class/net/cx/device/infiniband/*/ports/1/{state,rate}")
                active = f"4: ACTIVE\n{speed // 1000} Gb/sec"
                expect_equal(rdma[: len(active)], active, f"the RDMA port of {profile}")

        near, far, cx5, cx4lx, vf, cx7 = ports
        traffic.check_pair(lab, near, far)
        with lab.check("ethtool's self-test passes, with its loopback"):
            report = near.run("ethtool --test cx")
            expect(re.search(r"is PASS.*Loopback Test\s+0", report, re.DOTALL), report)
        receiving.check(lab, near, far)
        priorities.check(lab, near, far)
        with lab.check("the link follows the cable, and carries traffic again"):
            for plugged in (False, True):
                far.model.set_link(plugged)
                far.wait_for_link(plugged)
            near.ping(far.ip)
        traffic.check_ipv6(lab, near, far)
        tunnels.check(lab, near, far)
        for name, port in {"cx4lx": cx4lx, "vf": vf, "cx7": cx7}.items():
            with lab.check(f"{name} and cx5 ping at both sizes, and {name} sends by TSO"):
                traffic.ping_at_both_sizes(port, cx5)
                traffic.transfer(port, cx5, cx5.ip, traffic.MEGABYTE)
        with lab.check("cx5 inserts both kinds of VLAN tag itself"):
            traffic.ping_with_inserted_tags(cx5, cx4lx)
        firmware.check_running(lab, near, cx7, cx5)
        link.check(lab, near, far, cx5)
        with lab.check("none of that gave a warning or a refused command"):
            _expect_quiet(guest, "traffic")
        module.check(lab, far)
        module.check_slot(lab, cx5)

        with lab.check("both unload quietly, with the netdevs up"):
            _mark(guest, "unload")
            guest.run("modprobe --remove mlx5_ib mlx5_core; ip --all netns delete", _LOAD_SECONDS)
            _expect_quiet(guest, "unload")
        with lab.check("both probe quietly again, and ping works"):
            _load(guest, "second-probe")
            near, far = Port(lab, guest, 0), Port(lab, guest, 1)
            for port in (near, far):
                port.wait_for_link()
            near.ping(far.ip)
            _expect_quiet(guest, "traffic")
        link.check_locked(lab, far, near)
        firmware.check_faults(lab, guest, (2, 5), vf.model)


def _mark(guest: Guest, section: str) -> None:
    for nic in guest.nics:
        nic.mark(section)


def _load(guest: Guest, section: str, options: str = "") -> None:
    _mark(guest, section)
    guest.run(f"modprobe mlx5_core {options}; modprobe mlx5_ib", _LOAD_SECONDS)
    _mark(guest, "traffic")
    _expect_quiet(guest, section)
    for kind in ("net", "infiniband"):
        devices = guest.output(f"ls -d /sys/bus/pci/drivers/mlx5_core/*/{kind}/*").split()
        expect_equal(len(devices), len(guest.nics), f"the number of {kind} devices")


def _expect_quiet(guest: Guest, section: str) -> None:
    """Fails on any new warning in the kernel's log, and on any fault that a model saw."""
    old_cards = [
        nic.address for nic, card in zip(guest.nics, _CARDS, strict=True) if card[0] == "cx4lx"
    ]

    def is_expected(text: str) -> bool:
        return any(
            card in text and words in text for card in old_cards for words in _OF_OLD_FIRMWARE
        )

    expect_quiet_kernel(guest, is_expected)
    for nic in guest.nics:
        commands = nic.commands(section)
        expect(commands, f"{nic.address} was sent no command")
        refused = [f"{sent['name']}: {sent['reason']}" for sent in commands if sent["status"]]
        expect_equal(refused, [], f"what {nic.address} refused")
        expect_no_trouble(nic)
