"""Debian's mlx5_ib and libmlx5: under perftest, under rdma-core's own tests, and against cxpmd."""

from ... import Lab, Machine, Nic, expect_equal
from .._health import expect_all_quiet, expect_quiet_kernel
from . import own_memory, perftest, rdma_core, with_cxpmd
from .device import Device

_LOAD_SECONDS = 300


def run(lab: Lab) -> None:
    cabled = Nic(f"emu,link={lab.link()}", trace=True, trace_wqes=True)
    with lab.guest(cabled, cabled, cabled, machine=Machine(timeout=1800)) as guest:
        card = guest.nics[2]
        guest.run(f"cx-tool bind {card.address}; modprobe --all mlx5_ib ib_uverbs", _LOAD_SECONDS)
        client, server = Device(lab, guest, 0), Device(lab, guest, 1)
        for device in (client, server):
            device.wait_until_active()
        perftest.check(lab, client, server)
        with_cxpmd.check(lab, card, server)
        with lab.check("none of that gave a warning, a refused command or a failed WQE"):
            expect_all_quiet(guest)
        own_memory.check(lab, card, server)
        rdma_core.check(lab, client)
        with lab.check("after rdma-core's tests, mlx5_ib unloads quietly"):
            guest.run("modprobe --remove mlx5_ib", _LOAD_SECONDS)
            expect_quiet_kernel(guest)
            expect_equal([nic.stats()["dma_faults"] for nic in guest.nics], [0] * 3, "DMA faults")
