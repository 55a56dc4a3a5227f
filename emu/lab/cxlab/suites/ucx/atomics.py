"""UCX's atomic operations, masked ones among them, with every value checked by atomics.c."""

from ... import Lab, expect_equal
from ..verbs.device import Device

_SOURCE = "/repository/emu/lab/cxlab/suites/ucx/atomics.c"
_SECONDS = 300
# 25 rounds of six operations in two widths.
_OPERATIONS = 300
_COUNTER = "rx_atomic_requests"
# A result that is scattered to the CQE has another byte order than one in memory.
_RESULTS = {"CQEs": ("64", _OPERATIONS), "memory": ("0", 0)}


def check(lab: Lab, device: Device, transports: list[str]) -> None:
    """Runs the program on each transport, with results in CQEs and in memory."""
    build = f"gcc -O1 -Wall -Wextra -Werror -o /root/atomics {_SOURCE} -luct -lucs"
    device.guest.run(build, _SECONDS)
    for transport in transports:
        for place, (inline, in_cqes) in _RESULTS.items():
            with lab.check(
                f"32-bit and 64-bit atomics are right on {transport}, fetched to {place}"
            ):
                before = _counts(device)
                job = device.start(
                    f"UCX_IB_GID_INDEX={device.gid_index} UCX_HANDLE_ERRORS=none "
                    f"UCX_IB_TX_INLINE_RESP={inline} exec /root/atomics {device.name} {transport}"
                )
                try:
                    # UCX logs to the standard output, so a warning fails this too.
                    expect_equal(job.wait(_SECONDS).stdout.strip(), str(_OPERATIONS), "its output")
                finally:
                    job.signal("KILL")
                rises = [now - then for now, then in zip(_counts(device), before, strict=True)]
                expect_equal(rises, [_OPERATIONS, in_cqes], "the requests, and results in CQEs")


def _counts(device: Device) -> tuple[int, int]:
    return device.hw_counters(_COUNTER)[_COUNTER], device.model.stats()["cqes_with_data"]
