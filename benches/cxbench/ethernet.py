"""cx-testpmd beside dpdk-testpmd, in one guest whose `rdtsc` counts instructions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from cxlab import Guest, Lab, LabError, expect, expect_equal, wait_until
from cxlab.host import notice
from cxlab.suites import _dpdk
from cxlab.suites._testpmd import Forwarded, Testpmd, forwarding

from . import port
from .machine import COUNTING
from .port import SECONDS, Port, Seen
from .rows import Row

_BURST = 32
_PACKETS = {_BURST: 200_000, 1: 15_000}
# txonly has no input to hold back, so its run is long enough to make its start and stop negligible.
_TXONLY_PACKETS = 1_000_000
_RINGS = "--rxd=1024 --txd=1024 --record-core-cycles"
_DPDK_OPTIONS = f"{_RINGS} --mbcache=512"
_UNIT = "instructions/packet"

_PLAIN = _dpdk.PLAIN_CQES
_STRIDES = _dpdk.MULTI_PACKET_RECEIVE
_INLINE = _dpdk.INLINED_SENDS
_SINGLE_SENDS = "txq_mpw_en=0"
_VECTOR_MODES = {
    "vector, compressed": "",
    "vector, plain": _PLAIN,
    "vector, multi-packet, compressed": f"{_STRIDES},mprq_log_stride_num=9",
    "vector, multi-packet without copies, plain": f"{_STRIDES},mprq_max_memcpy_len=0,{_PLAIN}",
}
# DPDK's vector code rounds a burst of one down to none.
_SCALAR_MODES = {
    "scalar, compressed": _dpdk.SCALAR,
    "scalar, plain": f"{_dpdk.SCALAR},{_PLAIN}",
    "scalar, plain, single sends": f"{_dpdk.SCALAR},{_PLAIN},{_SINGLE_SENDS}",
    "scalar, multi-packet, compressed": f"{_dpdk.SCALAR},{_STRIDES}",
}
_SEND_MODES = {"multi-packet WQEs": "", "inlined": _INLINE, "single sends": _SINGLE_SENDS}


@dataclass(frozen=True)
class Run:
    instructions: float
    seen: Seen


def rows(lab: Lab) -> Iterator[Row]:
    captures = [lab.folder / f"{side}.pcap" for side in ("ours", "peer")]
    with lab.guest(*map(port.nic, captures), machine=COUNTING) as guest:
        our_port, peer_port = map(Port, guest.nics, captures)
        # From the guest's own disk, so that no page of the program is fetched while it is counted.
        guest.run(f"cp /opt/cxpmd/cx-testpmd /root; cx-tool bind {our_port.model.address}", SECONDS)

        def run(mode: str, arguments: str = "", burst: int = _BURST) -> Run:
            device = f"{our_port.model.address},{arguments}".rstrip(",")
            command = f"/root/cx-testpmd -a {device} -- {_RINGS} --burst={burst}"
            return _run_once(guest, our_port, command, (mode, arguments, burst))

        ours = {
            "eth-io": run("io"),
            "eth-io-plain-cqe": run("io", _PLAIN),
            "eth-macswap": run("macswap"),
            "eth-rx": run("rxonly"),
            "eth-tx": run("txonly"),
            "eth-io-inline": run("io", _INLINE),
            "eth-io-burst1": run("io", burst=1),
        }
        leanest = run("io", f"{_STRIDES},mprq_log_stride_num=8").seen.bus_bytes
        _dpdk.load_drivers(guest)
        peer = _measure_dpdk(guest, peer_port)
    peers = {
        "eth-io": peer["io"],
        "eth-io-plain-cqe": {mode: it for mode, it in peer["io"].items() if "plain" in mode},
        "eth-macswap": peer["macswap"],
        "eth-rx": peer["rxonly"],
        "eth-tx": peer["txonly"],
        "eth-io-inline": peer["inline"],
        "eth-io-burst1": peer["burst1"],
    }
    for name, runs in peers.items():
        costs = {mode: it.instructions for mode, it in runs.items()}
        yield Row(name, _UNIT, ours[name].instructions, costs)
    bus_bytes = {mode: it.seen.bus_bytes for mode, it in peer["io"].items()}
    yield Row("eth-pcie", "bytes/packet", leanest, bus_bytes)


def _measure_dpdk(guest: Guest, nic: Port) -> dict[str, dict[str, Run]]:
    """DPDK's runs, by workload and then by the name of its receive or send mode."""
    runs: dict[str, dict[str, Run]] = defaultdict(dict)

    def run_in_mode(name: str, arguments: str, works: dict[str, tuple[str, int]]) -> None:
        with _dpdk.testpmd(guest, {nic.model: arguments}, _DPDK_OPTIONS) as testpmd:
            expect_equal("Vector" in testpmd.burst_modes()[0], "vector" in name, "its vector mode")
            for work, (mode, burst) in works.items():
                testpmd.command(f"set fwd {mode}\nset burst {burst}")
                # A warm-up, which pages in the code and the rings.
                _run_at_prompt(testpmd, nic, mode, _PACKETS[burst] // 10)
                run = _run_at_prompt(testpmd, nic, mode, _PACKETS[burst])
                runs[work][name] = _checked("DPDK", run, (mode, arguments, burst))

    for name, arguments in _SEND_MODES.items():
        device = f"{nic.model.address},{arguments}".rstrip(",")
        command = f"stdbuf -oL dpdk-testpmd --lcores 0@0,1@0 --in-memory --no-telemetry -a {device}"
        command += f" -- {_DPDK_OPTIONS} --total-num-mbufs=16384 --disable-link-check"
        runs["txonly"][name] = _run_once(guest, nic, command, ("txonly", arguments, _BURST))
    in_bursts = {mode: (mode, _BURST) for mode in ("io", "macswap", "rxonly")}
    for name, arguments in _VECTOR_MODES.items():
        run_in_mode(name, arguments, in_bursts)
    for name, arguments in _SCALAR_MODES.items():
        run_in_mode(name, arguments, {"io": ("io", _BURST), "burst1": ("io", 1)})
    best = min(runs["io"], key=lambda name: runs["io"][name].instructions)
    arguments = f"{(_VECTOR_MODES | _SCALAR_MODES)[best]},{_INLINE}".lstrip(",")
    run_in_mode(f"{best}, inlined", arguments, {"inline": ("io", _BURST)})
    return runs


def _run_at_prompt(testpmd: Testpmd, nic: Port, mode: str, packets: int) -> Run:
    testpmd.command("clear port stats all\nstart")
    nic.flow(mode, packets)
    arrived = f"RX-packets: {nic.count('frames_received')} "
    wait_until(lambda: arrived in testpmd.command("show port stats 0"), SECONDS, "the last frames")
    return _finish(nic, mode, testpmd.stop())


def _run_once(guest: Guest, nic: Port, command: str, work: tuple[str, str, int]) -> Run:
    """Runs either testpmd without its prompt, until a signal."""
    mode, _, burst = work
    command += f" --forward-mode={mode}"
    with forwarding(guest, command, keep_stdin_open=True, timeout=SECONDS) as job:
        nic.flow(mode, _TXONLY_PACKETS if mode == "txonly" else _PACKETS[burst])
        if mode == "rxonly":
            # The model cannot see when the program has emptied the ring, so wait in guest time.
            guest.run("sleep 0.01", SECONDS)
        job.signal("INT")
        forwarded = Forwarded.parse(job.wait(SECONDS).stdout)
    return _checked("DPDK" if "dpdk" in command else "cxpmd", _finish(nic, mode, forwarded), work)


def _finish(nic: Port, mode: str, forwarded: Forwarded) -> Run:
    if forwarded.cycles_per_packet is None:
        raise LabError(f"testpmd counted no cycles:\n{forwarded.text}")
    dropped = re.findall(r"TX-dropped: (\d+)", forwarded.text)[-1]
    expect_equal(dropped, "0", "the packets that it dropped")
    return Run(forwarded.cycles_per_packet, nic.finish(mode, forwarded.received, forwarded.sent))


def _checked(who: str, run: Run, work: tuple[str, str, int]) -> Run:
    """Fails unless the model saw the formats that were asked for, and full bursts."""
    (mode, arguments, burst), seen = work, run.seen
    receives = mode != "txonly"
    asked = {
        "compressed_cqes": receives and _PLAIN not in arguments,
        "frames_in_strides": _STRIDES in arguments,
        "inline_segments": _INLINE in arguments,
    }
    expect_equal({name: seen.uses(name) for name in asked}, asked, f"what {who} used for {work}")
    details = f"{seen.bus_bytes:.1f} bus bytes"
    if sessions := seen.counts["compression_sessions"]:
        details += f", sessions of {seen.counts['compressed_cqes'] / sessions:.1f}"
    if mode != "rxonly":
        mean_burst = seen.packets / seen.counts["doorbells"]
        expect(mean_burst > 0.95 * burst, f"{who}'s bursts were of {mean_burst:.1f} for {work}")
        details += f", bursts of {mean_burst:.1f}"
    notice(f"{who} {mode} {arguments}: {run.instructions:.1f} instructions, {details}")
    return run
