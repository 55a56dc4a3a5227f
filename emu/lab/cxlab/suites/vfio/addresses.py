"""The IOVAs that cxpmd chooses, as the kernel's IOMMU layer traces them."""

import re

from ... import Guest, Lab, Model, expect, expect_equal
from .steps import SECONDS

_TRACING = "/sys/kernel/debug/tracing"
_HOST_BRIDGE = "/sys/bus/pci/devices/0000:00:00.0"
_GIB = 1 << 30
_PREFETCHABLE_64_BIT_WINDOW = 0x102201


def check(lab: Lab, guest: Guest, nic: Model) -> None:
    """`nic` is on vfio-pci, and no other driver maps memory meanwhile."""
    with lab.check("DMA memory starts at 4 GiB, above the 32-bit BARs"):
        expect_equal(min(_iovas(guest, nic)), 4 * _GIB, "the lowest IOVA")
    with lab.check("DMA memory stays out of a bridge window that sysfs shows at 4 GiB"):
        # The guest's firmware puts every window below 4 GiB.
        window = f"{4 * _GIB:#018x} {6 * _GIB - 1:#018x} {_PREFETCHABLE_64_BIT_WINDOW:#018x}"
        guest.run(f"echo {window} > /tmp/window; mount --bind /tmp/window {_HOST_BRIDGE}/resource")
        try:
            expect_equal(min(_iovas(guest, nic)), 6 * _GIB, "the lowest IOVA")
        finally:
            guest.run(f"umount {_HOST_BRIDGE}/resource")


def _iovas(guest: Guest, nic: Model) -> list[int]:
    trace = guest.output(
        f"cd {_TRACING}; echo > trace; echo 1 > events/iommu/map/enable\n"
        f"cx-tool info -d {nic.address} > /dev/null\n"
        "echo 0 > events/iommu/map/enable; cat trace",
        SECONDS,
    )
    # VFIO itself maps two pages for a moment, to learn how the IOMMU unmaps.
    maps = re.findall(r"map: IOMMU: iova=(0x\w+) .* size=(?!8192\b)", trace)
    iovas = [int(iova, 16) for iova in maps]
    expect(iovas, f"the kernel traced no map:\n{trace}")
    return iovas
