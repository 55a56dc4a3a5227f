"""Wireshark's opinion of the frames that cxpmd's card sent."""

import subprocess
from pathlib import Path

from ... import Lab, expect, expect_equal, image
from .. import _pcap

_SECONDS = 300
_ROCE_PORT = "4791"
# RC's opcodes, from SEND FIRST to FETCH ADD, but for SEND LAST WITH IMMEDIATE, which is not sent.
_OPCODES = set(range(0x15)) - {0x03}
_OPTIONS = [
    "ip.check_checksum:true",
    # RoCE leaves it zero, as real cards do.
    "udp.ignore_ipv6_zero_checksum:true",
]
_FIELDS = ["frame.number", "udp.dstport", "infiniband.bth.opcode", "_ws.expert.message"]


def check(lab: Lab, capture: Path) -> None:
    """`capture` has every kind of request and answer, and some address resolution."""
    frames = _pcap.read(capture)
    # One run judges them all, and then the longest again with most of its headers cut off.
    rows = _dissect(_pcap.write(lab.folder / "judged.pcap", [*frames, max(frames, key=len)[:66]]))
    with lab.check(f"tshark dissects {len(_OPCODES)} RC opcodes with no complaint"):
        expect_equal(len(rows), len(frames) + 1, "the count of frames")
        expect_equal([row for row in rows[:-1] if row[3]], [], "what tshark complained of")
        opcodes = [opcode for _, port, opcode, _ in rows[:-1] if port == _ROCE_PORT]
        expect(all(opcodes), "tshark did not take every RoCE frame for one")
        expect_equal(sorted(set(map(int, opcodes))), sorted(_OPCODES), "the opcodes")
    with lab.check("tshark complains of a frame that is cut short"):
        expect(bool(rows[-1][3]), "it said nothing")


def _dissect(capture: Path) -> list[list[str]]:
    """`_FIELDS` of each frame. It is the guest's tshark, run on the host, where it is faster."""
    guest = image.ensure()
    command = [*guest.program("/usr/bin/tshark"), "-n", "-r", capture, "-T", "fields"]
    command += [f"-o{option}" for option in _OPTIONS] + [f"-e{field}" for field in _FIELDS]
    # The guess that a send is RPC over RDMA throws on any short one, whoever has made it.
    command += ["--disable-heuristic", "rpcrdma_infiniband"]
    # No settings of the host's user are read.
    environment = {
        "HOME": str(capture.parent),
        "WIRESHARK_DATA_DIR": str(guest.root / "usr/share/wireshark"),
    }
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=_SECONDS
    )
    expect(done.returncode == 0, f"tshark exited with {done.returncode}:\n{done.stderr}")
    return [line.split("\t") for line in done.stdout.splitlines()]
