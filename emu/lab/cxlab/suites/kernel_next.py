"""The essentials of the `linux`, `verbs` and `vfio` suites, on Debian's newest kernel."""

import re

from .. import AS_USER, Guest, Lab, Machine, Model, Nic, Skip, expect, image, kernel
from ._health import expect_no_trouble, expect_quiet_kernel
from ._linux import LOAD_FOR_VERBS
from .linux import traffic
from .verbs import perftest, with_cxpmd
from .verbs.device import Device
from .vfio import steps

_LOAD_SECONDS = 300
_MEMLOCK = 1 << 30
# mlx5_core tests write combining, which QEMU's CPU lacks, and the PCI core warns of each reset of a
# function on vfio-pci.
_EXPECTED = re.compile(r"Write combining is not supported|vfio-pci \S+: reset(ting| done)$")


def run(lab: Lab) -> None:
    cabled = Nic(f"emu,link={lab.link()}", trace=True, trace_wqes=True)
    capture = steps.replay(lab, "capture", "cx7")
    machine = Machine(newest_kernel=True, timeout=1800)
    with lab.guest(cabled, cabled, cabled, capture.nic, machine=machine) as guest:
        card, forwarder = guest.nics[2:]
        release = guest.output("uname -r")
        with lab.check(f"Linux {release} binds vfio-pci, and probes mlx5_core and mlx5_ib quietly"):
            expect(release != image.ensure().kernel_release, "that is the stable kernel")
            guest.run(f"cx-tool bind {card.address}; cx-tool bind {forwarder.address} --user lab")
            guest.run(LOAD_FOR_VERBS, _LOAD_SECONDS)
            _expect_quiet(guest)
        near, far = Device(lab, guest, 0), Device(lab, guest, 1)
        for device in (near, far):
            device.wait_until_active()
        traffic.check_pair(lab, near, far)
        perftest.check(lab, near, far, transports=["DC"], kinds=["bw"])
        with_cxpmd.check(lab, card, far)
        with lab.check("a user's cx-testpmd --rx-interrupts forwards a capture byte for byte"):
            user = f"prlimit --memlock={_MEMLOCK} {AS_USER}"
            with steps.testpmd(guest, forwarder, prefix=user, options="--rx-interrupts") as job:
                steps.forward(job, [(forwarder, capture)])
        with lab.check("none of that gave a warning, a refused command or a failed WQE"):
            _expect_quiet(guest)
        with lab.check("cx-tool selftest passes"):
            steps.expect_selftest_to_pass(lab, guest, forwarder)
        _check_iommufd(lab, guest, forwarder, release)
        with lab.check("mlx5_core takes a card back, and unloads quietly"):
            guest.run(f"cx-tool unbind {card.address}", steps.SECONDS)
            expect(guest.netdev(card), "the card has no interface")
            guest.run("modprobe --remove mlx5_ib mlx5_core", _LOAD_SECONDS)
            _expect_quiet_kernel(guest)


def _check_iommufd(lab: Lab, guest: Guest, nic: Model, release: str) -> None:
    with lab.check("cxpmd opens a card without the legacy container"):
        if not kernel.newest(image.ensure()).has("IOMMUFD"):
            raise Skip(f"Linux {release} is built without iommufd")
        guest.run(f"rm /dev/vfio/vfio; open_function {nic.address}", steps.SECONDS)


def _expect_quiet_kernel(guest: Guest) -> None:
    expect_quiet_kernel(guest, lambda text: bool(_EXPECTED.search(text)))


def _expect_quiet(guest: Guest) -> None:
    _expect_quiet_kernel(guest)
    for nic in guest.nics:
        expect_no_trouble(nic)
