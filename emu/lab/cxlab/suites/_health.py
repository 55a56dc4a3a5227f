"""Checks that the kernel logged no warning, and that the models saw no fault."""

from collections.abc import Callable

from .. import Guest, Model, expect_equal

_TROUBLE = [
    "commands_refused",
    "cq_overruns",
    "dma_faults",
    "eq_overruns",
    "error_cqes",
    "stray_doorbells",
]


def expect_no_trouble(nic: Model) -> None:
    """The model reaches only what the IOMMU maps, so its `dma_faults` are the IOMMU's faults."""
    stats = nic.stats()
    expect_equal({name: stats[name] for name in _TROUBLE if stats[name]}, {}, "the model's trouble")


def expect_quiet_kernel(guest: Guest, is_expected: Callable[[str], bool] = lambda _: False) -> None:
    """Fails on any warning or IOMMU message since the log was last read, unless `is_expected`."""
    complaints = [m.text for m in guest.kernel_messages() if m.is_complaint or "DMAR" in m.text]
    unexpected = [text for text in complaints if not is_expected(text)]
    expect_equal(unexpected, [], "what the kernel complained of")


def expect_all_quiet(guest: Guest) -> None:
    """Neither the kernel nor any of the guest's models has complained."""
    expect_quiet_kernel(guest)
    for nic in guest.nics:
        expect_no_trouble(nic)
