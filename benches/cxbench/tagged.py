"""The libfabric provider beside UCX's tag API: `fabric_cost.c`, and `ucp_cost.c` in many modes."""

from collections.abc import Iterator, Mapping
from functools import partial

from cxlab import Guest, Lab, Model, expect, expect_equal

from . import ucx
from .port import SECONDS
from .rdma import our_device, two_nics
from .rounds import build, measure
from .rows import Row

NAME = "fabric-tagged"
_ROUNDS, _BATCH = 128, 32
# Rounds that return credit must count, and UCX's cost a fifth more than its others.
_OUTLIER = 1.5
# Only DC, no copy of a WQE to the doorbell, and as many receive buffers as ours.
_FIXED = "UCX_TLS=dc_mlx5 UCX_IB_MMIO_MODE=db UCX_IB_RX_QUEUE_LEN=512"
# The arguments of ucp_cost, and then UCX's settings, whose lists start with the default.
_CALLS = {
    "send": ["nbx", "nbx-immediate", "nb", "nbr"],
    "receive": ["callback", "own-callback", "own-test"],
}
_SETTINGS = {
    "DC_MLX5_FC_ENABLE": ["y", "n"],
    "DC_MLX5_TX_POLICY": ["dcs_quota", "dcs", "dcs_hybrid", "rand", "hw_dcs"],
    "DC_MLX5_RX_MAX_BATCH": ["16", "128"],
    "DC_MLX5_RX_INLINE": ["64", "0"],
    "DC_MLX5_SRQ_TOPO": ["list", "cyclic", "cyclic_emulated"],
    "DC_MLX5_TX_POLL_ALWAYS": ["n", "y"],
    "PROTO_ENABLE": ["y", "n"],
    "MEMTYPE_CACHE": ["try", "n"],
}


def rows(lab: Lab) -> Iterator[Row]:
    with two_nics(lab) as (guest, gid):
        our_nic, peer_nic = guest.nics
        ours = _our_costs(guest, our_nic)
        build(guest, "ucp_cost", "-lucp -lucs")
        peers = _peer_costs(guest, peer_nic, ucx.environment(gid))
        yield Row(NAME, "instructions/message", ours["fi_tsend"], peers, our_modes=ours)


def _our_costs(guest: Guest, nic: Model) -> dict[str, float]:
    build(guest, "fabric_cost", "-lfabric")
    program = f"FI_PROVIDER=cxpmd FI_CXPMD_DEVICES={our_device(nic)} /root/fabric_cost {_ROUNDS}"
    return {f"fi_{send}": _cost(guest, nic, f"{program} {send}") for send in ("tsend", "tinject")}


def _peer_costs(guest: Guest, nic: Model, environment: str) -> dict[str, float]:
    """Tries each value of one choice after another, and keeps the cheapest for the later ones."""
    environment += f" UCX_NET_DEVICES={ucx.port(guest, nic)} {_FIXED}"
    found: dict[str, float] = {}

    def cost(mode: Mapping[str, str]) -> float:
        changed = [f"{key}={mode[key]}" for key, (old, *_) in _SETTINGS.items() if mode[key] != old]
        calls = [mode[key] for key in _CALLS]
        name = ", ".join(calls + changed)
        if name not in found:
            words = [environment, *(f"UCX_{setting}" for setting in changed)]
            found[name] = _cost(guest, nic, " ".join([*words, f"/root/ucp_cost {_ROUNDS}", *calls]))
        return found[name]

    choices = _CALLS | _SETTINGS
    best = {key: values[0] for key, values in choices.items()}
    for key, values in choices.items():
        best = min((best | {key: value} for value in values), key=cost)
    return found


def _cost(guest: Guest, nic: Model, command: str) -> float:
    """The instructions a message, if the model saw the work that both sides must do."""
    run = measure(nic, command, partial(guest.output, timeout=SECONDS), _OUTLIER)
    messages, wqes = _ROUNDS * _BATCH, run.seen["rdma_wqes"]
    # The others carry credit.
    expect(messages <= wqes < 1.02 * messages, f"{messages} messages took {wqes} WQEs")
    due = {"doorbells": 1.0, "cqes": 2.0, "rdma_receive_wqe_reads": 1.0, "rdma_payload_reads": 0.0}
    expect_equal({name: run.for_each_wqe(name) for name in due}, due, "the counts for each WQE")
    # A DCI leaves its target when it has no more to send: after a round, if not after each message.
    connects = run.seen["rx_dct_connect"]
    expect(connects >= _ROUNDS, f"{_ROUNDS} rounds made only {connects} DC connections")
    return run.instructions
