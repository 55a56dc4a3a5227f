"""cxpmd beside libmlx5 and UCX, in a guest whose `rdtsc` counts instructions.

Each NIC talks to itself.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from cxlab import Guest, Lab, Model, Nic, wait_until
from cxlab.suites import _dpdk

from . import ucx
from .machine import COUNTING
from .port import SECONDS
from .rounds import Run, build, measure
from .rows import Row

_OUR_IP, _PEER_IP = "10.0.0.1", "10.0.0.2"
# No lock, no copy of a WQE to the doorbell, and no copy of a message out of its completion.
_CHEAPEST = "MLX5_SINGLE_THREADED=1 MLX5_SHUT_UP_BF=1 MLX5_SCATTER_TO_CQE=0"
_POSTS = {"wr": "ibv_wr_*", "list": "ibv_post_send"}
_POLLS = {"start": "ibv_start_poll", "array": "ibv_poll_cq"}


@contextmanager
def two_nics(lab: Lab) -> Iterator[tuple[Guest, str]]:
    """A guest whose first NIC is on vfio-pci and whose second is Linux's, and the latter's GID."""
    with lab.guest(Nic(), Nic(), machine=COUNTING) as guest:
        our_nic, peer_nic = guest.nics
        guest.run(f"cx-tool bind {our_nic.address}", SECONDS)
        _dpdk.load_drivers(guest)
        yield guest, _give_address(guest, peer_nic)


def our_device(nic: Model) -> str:
    return f"{nic.address},ip={_OUR_IP}/24,neighbours=off,max_qp=1024"


def rows(lab: Lab) -> Iterator[Row]:
    with two_nics(lab) as (guest, gid):
        our_nic, peer_nic = guest.nics
        build(guest, "verbs_cost", "-libverbs -lmlx5")
        shell = partial(guest.output, timeout=SECONDS)

        def ours(work: str, options: str = "") -> Run:
            return measure(our_nic, f"replay --on {our_device(our_nic)},{options} {work}", shell)

        def peer(work: str, post: str, poll: str, settings: str = _CHEAPEST) -> Run:
            return measure(
                peer_nic, f"{settings} /root/verbs_cost {work} {post} {poll} {gid}", shell
            )

        for work in ("dc-write-1", "dc-write-32", "rc-send-32"):
            posts = list(_POSTS) if work.startswith("rc") else ["wr"]
            peers = {
                f"{_POSTS[post]}, {_POLLS[poll]}": peer(work, post, poll).instructions
                for post in posts
                for poll in _POLLS
            }
            yield Row(work, "instructions/operation", ours(work).instructions, peers)

        pool = ours("dc-pool")
        ucx.expect_single_writes(pool, inlined=False)
        peers = ucx.costs(guest, peer_nic, gid)
        yield Row("dc-pool-ucx", "instructions/operation", pool.instructions, peers)

        by_pointer = peer("dc-write-1", "wr", "start").reads
        yield Row("dc-write-reads", "PCIe reads/write", ours("dc-write-1").reads, {"": by_pointer})
        # Linux offers libmlx5 no BlueFlame here, since the guest cannot combine writes.
        leanest = peer("dc-write-inline", "wr", "start", "MLX5_SINGLE_THREADED=1").reads
        our_leanest = ours("dc-write-inline", "blueflame=on").reads
        yield Row(
            "dc-inline-reads", "PCIe reads/write", our_leanest, {"inlined, no BlueFlame": leanest}
        )


def _give_address(guest: Guest, nic: Model) -> str:
    """Gives Linux's NIC its address, and returns the index of that among its GIDs."""
    netdev = guest.netdev(nic)
    guest.run(f"ip address add {_PEER_IP}/24 dev {netdev}; ip link set {netdev} up", SECONDS)

    def gids() -> list[str]:
        pattern = rf"GID\[ *(\d+)\]:\s*::ffff:{re.escape(_PEER_IP)}, RoCE v2"
        return re.findall(pattern, guest.output("ibv_devinfo --verbose", SECONDS))

    wait_until(gids, SECONDS, "the address to become a GID")
    return gids()[0]
