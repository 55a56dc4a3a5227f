"""Debian's UCX, the main user of DC: its `ucx_perftest`, its atomics, and its commands."""

import itertools
from collections.abc import Sequence

from ... import Lab, Machine, Model, Nic, expect, expect_equal
from .._health import expect_all_quiet
from .._linux import LOAD_FOR_VERBS
from ..compare_commands.decode import Command, Decoder
from ..layouts import ours as registry
from ..verbs.device import Device
from . import atomics, commands, perftest
from .perftest import ITERATIONS

_LOAD_SECONDS = 300
_PROFILES = ["cx6dx", "cx6dx", "cx7", "cx6dx"]
_TRANSPORTS = {"dc_mlx5": "DCI", "rc_mlx5": "RC"}
_DEVX = {"with DevX": "y", "without DevX": "n"}
_TESTS = {
    "am_short": "-t am_lat -D short -s 32",
    "am_bcopy": "-t am_bw -D bcopy -s 3000",
    "put": "-t put_bw -D zcopy -s 3000",
    "get": "-t get_bw -D zcopy -s 3000",
    "fadd": "-t fadd -s 8",
    "cswap": "-t cswap -s 8",
    "tag": "-t tag_bw -s 3000",
}
# The least that the server must count of those. UCX adds requests of its own to flush.
_REQUESTS = {
    "rx_write_requests": ITERATIONS,
    "rx_read_requests": ITERATIONS,
    "rx_atomic_requests": 2 * ITERATIONS,
}
_CONNECTS = "rx_dct_connect"


def run(lab: Lab) -> None:
    decoder, link = Decoder(registry.load(lab.folder)), lab.link()
    nics = [Nic(f"emu,profile={profile},link={link}", trace=True) for profile in _PROFILES]
    with lab.guest(*nics, machine=Machine(timeout=1800)) as guest:
        card = guest.nics[3]
        guest.run(f"cx-tool bind {card.address}; {LOAD_FOR_VERBS}", _LOAD_SECONDS)
        client, server, newer = devices = [Device(lab, guest, index) for index in range(3)]
        for device in devices:
            device.wait_until_active()
        for transport, devx in itertools.product(_TRANSPORTS, _DEVX):
            with lab.check(f"messages, put, get, atomics and tags pass on {transport} {devx}"):
                _check_transport(decoder, client, server, transport, devx)
        atomics.check(lab, server, list(_TRANSPORTS))
        _check_newer_card(lab, decoder, newer, server)
        commands.check(lab, decoder, guest, card, _sent(decoder, client.model, "dc_mlx5 with DevX"))
        with lab.check("none of that gave a warning, a refused command or a failed WQE"):
            expect_all_quiet(guest)


def _sent(decoder: Decoder, nic: Model, section: str) -> list[Command]:
    return decoder.commands(nic.commands(section), "UCX")


def _values(sent: Sequence[Command], kind: str, field: str) -> set[int]:
    return {each.fields.get(field, 0) for each in sent if each.kind == kind}


def _check_transport(
    decoder: Decoder, client: Device, server: Device, transport: str, devx: str
) -> None:
    section = f"{transport} {devx}"
    client.model.mark(section)
    before = server.hw_counters(_CONNECTS, *_REQUESTS)
    # Without DevX, UCX 1.18 shifts atomic operations but makes no shifted key, so they would miss
    # the word that its server waits on.
    server_pid = 256 + (5 if _DEVX[devx] == "y" else 0)
    perftest.run(client, server, transport, _TESTS, f"UCX_IB_MLX5_DEVX={_DEVX[devx]}", server_pid)
    rises = server.hw_counters(*before) - before
    expect_equal(rises[_CONNECTS] > 0, transport == "dc_mlx5", f"a rise of {_CONNECTS}")
    expect(all(rises[name] >= least for name, least in _REQUESTS.items()), f"it counted {rises}")
    sent = _sent(decoder, client.model, section)
    in_umems = 1 in _values(sent, f"CREATE_QP/{_TRANSPORTS[transport]}", "wq_umem_valid")
    expect_equal(in_umems, _DEVX[devx] == "y", "whether DevX made its queue pairs")


def _check_newer_card(lab: Lab, decoder: Decoder, newer: Device, older: Device) -> None:
    def read(section: str, window: int, settings: str) -> set[int]:
        """Gives the outstanding reads that the newer card's initiators were set up for."""
        for device in (newer, older):
            device.model.mark(section)
        tests = {"get": f"-t get_bw -D zcopy -s 3000 -O {window}"}
        perftest.run(newer, older, "dc_mlx5", tests, settings)
        sent = _sent(decoder, newer.model, section)
        return {1 << log for log in _values(sent, "RTR2RTS_QP/DCI", "qpc.log_sra_max")}

    with lab.check("a cx7 posts 64 reads to a cx6dx, with UCX's advice to send 16 at once"):
        # UCX 1.18 works out the smaller limit, but sets its initiators up with its own.
        expect_equal(read("advised", 64, "UCX_DC_MLX5_MAX_RD_ATOMIC=16"), {16}, "its limit")
    with lab.check("UCX finds a cx7's 64 reads, and both cards take its relaxed keys"):
        expect(64 in read("relaxed", 8, "UCX_IB_PCI_RELAXED_ORDERING=yes"), "its limit is not 64")
        bits = [f"memory_key_mkey_entry.relaxed_ordering_{way}" for way in ("read", "write")]
        for device in (newer, older):
            keys = _sent(decoder, device.model, "relaxed")
            relaxed = [key for key in keys if all(bit in key.fields for bit in bits)]
            expect(relaxed, f"{device.model.device} was asked for no such key")
