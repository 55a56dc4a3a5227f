"""cxpmd beside libmlx5, in a guest whose `rdtsc` counts instructions. Each NIC talks to itself."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cxlab import Guest, Lab, Model, Nic, expect, expect_equal, wait_until
from cxlab.host import REPOSITORY, notice
from cxlab.suites import _dpdk

from .machine import COUNTING
from .port import SECONDS
from .rows import Row

_SOURCE = Path("/repository") / Path(__file__).with_name("verbs_cost.c").relative_to(REPOSITORY)
_OUR_IP, _PEER_IP = "10.0.0.1", "10.0.0.2"
# No lock, no copy of a WQE to the doorbell, and no copy of a message out of its completion.
_CHEAPEST = "MLX5_SINGLE_THREADED=1 MLX5_SHUT_UP_BF=1 MLX5_SCATTER_TO_CQE=0"
_POSTS = {"wr": "ibv_wr_*", "list": "ibv_post_send"}
_POLLS = {"start": "ibv_start_poll", "array": "ibv_poll_cq"}
_TROUBLE = ["error_cqes", "dma_faults", "cq_overruns", "rdma_bad_icrc", "rdma_retransmissions"]
_OUTLIER = 1.2


@dataclass(frozen=True)
class Run:
    instructions: float
    reads: float
    """The card's reads of WQEs and of payload, for each operation."""


def rows(lab: Lab) -> Iterator[Row]:
    with lab.guest(Nic(), Nic(), machine=COUNTING) as guest:
        our_nic, peer_nic = guest.nics
        guest.run(f"cx-tool bind {our_nic.address}", SECONDS)
        _dpdk.load_drivers(guest)
        guest.run(f"gcc -O2 -Wall -Werror -o /root/verbs_cost {_SOURCE} -libverbs -lmlx5", SECONDS)
        gid = _give_address(guest, peer_nic)

        def ours(work: str, options: str = "") -> Run:
            device = f"{our_nic.address},ip={_OUR_IP}/24,neighbours=off,max_qp=1024,{options}"
            return _run(guest, our_nic, f"replay --on {device} {work}")

        def peer(work: str, post: str, poll: str, settings: str = _CHEAPEST) -> Run:
            return _run(guest, peer_nic, f"{settings} /root/verbs_cost {work} {post} {poll} {gid}")

        for work in ("dc-write-1", "dc-write-32", "rc-send-32"):
            posts = list(_POSTS) if work.startswith("rc") else ["wr"]
            peers = {
                f"{_POSTS[post]}, {_POLLS[poll]}": peer(work, post, poll).instructions
                for post in posts
                for poll in _POLLS
            }
            yield Row(work, "instructions/operation", ours(work).instructions, peers)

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


def _run(guest: Guest, nic: Model, command: str) -> Run:
    """Runs a program that checks its own payloads, and prints each round's cost."""
    before = Counter(nic.stats())
    rounds = sorted(map(float, guest.output(command, SECONDS).split()))
    seen = Counter(nic.stats()) - before
    expect_equal([name for name in _TROUBLE if seen[name]], [], "the model's trouble")
    expect(seen["rdma_wqes"] >= len(rounds), f"the model saw too few WQEs of `{command}`")
    # Leave out the rounds that include an interrupt or a wait for the model.
    undisturbed = [cost for cost in rounds if cost < _OUTLIER * rounds[0]]
    expect(2 * len(undisturbed) > len(rounds), f"most rounds of `{command}` were held up")
    reads = (seen["rdma_wqe_reads"] + seen["rdma_payload_reads"]) / seen["rdma_wqes"]
    notice(f"{command}: {statistics.mean(undisturbed):.1f} instructions, {reads:.2f} reads")
    return Run(statistics.mean(undisturbed), round(reads, 1))
