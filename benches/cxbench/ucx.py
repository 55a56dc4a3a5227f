"""UCX's `dc_mlx5` as the peer of a pool of DCIs: `ucx_cost.c` in each of its modes."""

import re
from itertools import product

from cxlab import Guest, Model, expect_equal

from .port import SECONDS
from .rounds import Run, build, measure

_PUTS = {
    "short": "put_short",
    "bcopy": "put_bcopy",
    "zcopy": "put_zcopy",
    "zcopy-comp": "put_zcopy with a callback",
}
# The first three give a DCI to one peer at a time, as the pool does. The others share DCIs.
_POLICIES = ["dcs", "dcs_quota", "dcs_hybrid", "rand", "hw_dcs"]
# No copy of a WQE to the doorbell.
_CHEAPEST = "IB_MMIO_MODE=db"


def environment(gid: str) -> str:
    """What any program of UCX needs here. Its standard output is for its figures."""
    return f"UCX_LOG_FILE=stderr UCX_IB_GID_INDEX={gid}"


def port(guest: Guest, nic: Model) -> str:
    """UCX's name for the NIC."""
    return guest.output(f"ls /sys/bus/pci/devices/{nic.address}/infiniband", SECONDS) + ":1"


def costs(guest: Guest, nic: Model, gid: str) -> dict[str, float]:
    """The instructions a write in each mode. One process runs all, since its targets are slow."""
    build(guest, "ucx_cost", "-luct -lucs")
    command = f"{environment(gid)} exec /root/ucx_cost {port(guest, nic)}"
    job = guest.start(command, interactive=True)

    def ask(mode: str) -> str:
        job.send(mode)
        return job.wait_for(rf"^{re.escape(mode)}:(.*)\n", SECONDS)[1]

    found = {}
    try:
        job.wait_for("^ready$", SECONDS)
        for policy, put in product(_POLICIES, _PUTS):
            run = measure(nic, f"{put} DC_TX_POLICY={policy} {_CHEAPEST}", ask)
            expect_single_writes(run, inlined=put == "short")
            found[f"{_PUTS[put]}, {policy}"] = run.instructions
    finally:
        job.signal()
    job.wait(SECONDS, check=False)
    return found


def expect_single_writes(run: Run, inlined: bool) -> None:
    """Both sides must do the same work: each write has its own doorbell and its own CQE."""
    due = {"doorbells": 1.0, "cqes": 1.0, "rdma_payload_reads": float(not inlined)}
    expect_equal({name: run.for_each_wqe(name) for name in due}, due, "the counts for each WQE")
