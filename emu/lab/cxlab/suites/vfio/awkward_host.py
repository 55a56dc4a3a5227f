"""Hosts that are less kind: a narrow IOMMU, a shared group, only 1 GiB pages, or no IOMMU."""

from ... import AS_USER, Lab, Machine, Nic, expect, expect_equal
from .._health import expect_quiet_kernel
from .steps import (
    SECONDS,
    apply_cure,
    expect_fault,
    expect_ready,
    expect_refusal,
    forward,
    hugepages_in_use,
    replay,
    sysfs,
    testpmd,
)

_GIB_IN_KIB = 1 << 20
_MACHINE = Machine(
    iommu_address_bits=39,
    shared_group=True,
    # Only whole, aligned gigabytes can be such pages. The host backs just what is touched.
    memory_mib=6144,
    hugepages=0,
    kernel_args=["iommu=pt", "intremap=off", "hugepagesz=1G", "hugepages=3"],
)


def run(lab: Lab) -> None:
    replays = [replay(lab, "first", "cx6dx"), replay(lab, "second", "cx5")]
    with lab.guest(*(each.nic for each in replays), machine=_MACHINE) as guest:
        first, second = guest.nics
        guest.run(f"cx-tool bind {first.address}; modprobe mlx5_core", SECONDS)
        with lab.check("fault: a shared group, with its members; its cure frees the group"):
            words = ("is shared", f"{second.address} (mlx5_core)")
            apply_cure(guest, expect_fault(guest, first.address, *words))
            guest.kernel_messages()
        with lab.check("fault: no interrupt remapping, which only opening shows; and its cure"):
            apply_cure(guest, expect_fault(guest, first.address, "no interrupt remapping"))
            expect_ready(guest, first)
            guest.kernel_messages()
        with lab.check("the memlock limit must cover whole 1 GiB pages"):
            guest.run(f"cx-tool bind {first.address} --user lab")
            limited = f"prlimit --memlock={1 << 29} {AS_USER}"
            expect_fault(
                guest, first.address, f"{2 << 30} bytes needed", prefix=limited, library=False
            )
        with lab.check("two cards of a group forward to each other: 39 bits, 1 GiB pages"):
            width = guest.output(f"cat {sysfs(first)}/iommu/intel-iommu/cap")
            expect_equal(_address_bits(int(width, 16)), 39, "the IOMMU's width")
            with testpmd(guest, first, second) as job:
                expect(hugepages_in_use(guest, _GIB_IN_KIB) > 0, "it uses no 1 GiB page")
                forward(job, list(zip(guest.nics, replays, strict=True)))
            expect_quiet_kernel(guest)


def run_without_iommu(lab: Lab) -> None:
    with lab.guest(Nic(), machine=Machine(iommu=False)) as guest:
        nic = guest.nics[0]
        words = ("no IOMMU covers it", "intel_iommu=on")
        with lab.check("bind refuses a function that no IOMMU covers"):
            expect_refusal(guest, f"cx-tool bind {nic.address} --force", *words)
        with lab.check("fault: no IOMMU, before the lack of a driver"):
            expect_fault(guest, nic.address, *words, count=2)


def _address_bits(capabilities: int) -> int:
    """From the MGAW field of VT-d's capability register."""
    return (capabilities >> 16 & 0x3F) + 1
