"""Building a peer's program, and judging a run: its cost for each round, and what the model saw."""

import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cxlab import Guest, Model, expect, expect_equal
from cxlab.host import REPOSITORY, notice

from .port import SECONDS

_SOURCES = Path("/repository") / Path(__file__).parent.relative_to(REPOSITORY)
_TROUBLE = ["error_cqes", "dma_faults", "cq_overruns", "rdma_bad_icrc", "rdma_retransmissions"]


@dataclass(frozen=True)
class Run:
    instructions: float
    seen: Counter[str]
    """How much each of the model's counters rose."""

    def for_each_wqe(self, *counters: str) -> float:
        """The counters' sum for each WQE, rounded so that the WQEs of setting up do not show."""
        return round(sum(self.seen[name] for name in counters) / self.seen["rdma_wqes"], 1)

    @property
    def reads(self) -> float:
        """The card's reads of WQEs and of payload, for each operation."""
        return self.for_each_wqe("rdma_wqe_reads", "rdma_payload_reads")


def build(guest: Guest, name: str, libraries: str) -> None:
    """Compiles `name`.c of this folder to /root/`name` in the guest."""
    guest.run(f"gcc -O2 -Wall -Werror -o /root/{name} {_SOURCES}/{name}.c {libraries}", SECONDS)


def measure(nic: Model, what: str, program: Callable[[str], str], outlier: float = 1.2) -> Run:
    """Gives `what` to a program that checks its own payloads, and prints each round's cost."""
    before = Counter(nic.stats())
    rounds = sorted(map(float, program(what).split()))
    seen = Counter(nic.stats()) - before
    expect_equal([name for name in _TROUBLE if seen[name]], [], "the model's trouble")
    expect(seen["rdma_wqes"] >= len(rounds), f"the model saw too few WQEs of `{what}`")
    # Leave out the rounds that include an interrupt or a wait for the model.
    undisturbed = [cost for cost in rounds if cost < outlier * rounds[0]]
    expect(2 * len(undisturbed) > len(rounds), f"most rounds of `{what}` were held up")
    run = Run(statistics.mean(undisturbed), seen)
    notice(f"{what}: {run.instructions:.1f} instructions, {run.reads:.1f} reads")
    return run
