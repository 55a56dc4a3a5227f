"""What the comparison reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

TARGETS = {
    "eth-io": 0.40,
    "eth-io-plain-cqe": 0.40,
    "eth-macswap": 0.50,
    "eth-rx": 0.40,
    "eth-tx": 0.50,
    "eth-io-inline": 0.50,
    "eth-io-burst1": 0.50,
    "eth-pcie": 1.00,
    "eth-mark": 0.40,
    "eth-vlan-strip": 0.40,
    "eth-timestamp": 0.40,
    "eth-vxlan-rss": 0.40,
    "eth-vlan-insert": 0.45,
    "eth-csum": 0.45,
    "eth-5tswap": 0.50,
    "eth-chained": 0.50,
    "eth-light-1": 0.40,
    "eth-light-4": 0.50,
    "dc-write-1": 0.33,
    "dc-write-32": 0.33,
    "rc-send-32": 0.33,
    "dc-pool-ucx": 0.60,
    "fabric-tagged": 0.60,
}
"""The highest ratio of our cost to the peer's that meets the target."""
_MIN_DIVISOR = 1e-3


@dataclass(frozen=True)
class Row:
    """One cost, ours and the peer's. Less is better."""

    name: str
    unit: str
    ours: float
    peers: Mapping[str, float]
    """Each way in which the peer was run. The cheapest counts."""
    caveat: str | None = None
    """Why the two figures are no comparison, if they are none."""
    our_modes: Mapping[str, float] = field(default_factory=dict)
    """Each way in which cxpmd was run, if there were several."""

    @property
    def peer_mode(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def peer(self) -> float:
        return self.peers[self.peer_mode]

    @property
    def ratio(self) -> float:
        """Ours over the peer's, and 1 if both are zero."""
        return 1.0 if self.ours == self.peer else self.ours / max(self.peer, _MIN_DIVISOR)

    @property
    def misses(self) -> bool:
        return self.name in TARGETS and self.ratio > TARGETS[self.name]

    def as_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "ours": round(self.ours, 2),
            "peer": round(self.peer, 2),
            "ratio": round(self.ratio, 3),
            "unit": self.unit,
            "target": TARGETS.get(self.name),
            "peer_mode": self.peer_mode,
            "peer_modes": {mode: round(cost, 2) for mode, cost in self.peers.items()},
            "our_modes": {mode: round(cost, 2) for mode, cost in self.our_modes.items()},
            "caveat": self.caveat,
        }


def table(rows: Sequence[Row]) -> str:
    """The rows in Markdown."""
    lines = ["| Name | Ours | Peer | Ratio | Target | Unit | The peer's best |", "|---" * 7 + "|"]
    for row in rows:
        target = TARGETS.get(row.name)
        verdict = f"{target:.2f}{', missed' * row.misses}" if target else ""
        ratio = "" if row.caveat else f"{row.ratio:.2f}"
        figures = f"{row.ours:.1f} | {row.peer:.1f} | {ratio} | {verdict}"
        lines.append(f"| `{row.name}` | {figures} | {row.unit} | {row.peer_mode} |")
    lines += [f"\n`{row.name}` is no comparison: {row.caveat}." for row in rows if row.caveat]
    return "\n".join(lines)
