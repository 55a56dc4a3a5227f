"""cx-testpmd beside dpdk-testpmd, in a guest whose `rdtsc` counts instructions."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from cxlab import Guest, Lab, LabError, expect, expect_equal, wait_until
from cxlab.host import notice
from cxlab.suites import _dpdk
from cxlab.suites._testpmd import Forwarded, Testpmd, at_prompt, forwarding

from . import port
from .machine import COUNTING
from .port import SECONDS, Port, Seen
from .rows import Row
from .works import CASES, SINGLE_SENDS, Case, Setup, Work

_RINGS = "--rxd=1024 --txd=1024 --record-core-cycles"
_DPDK_OPTIONS = f"{_RINGS} --mbcache=512"
# DPDK loads every driver that it has, which is much of each of its many starts. The guest's disk
# is thrown away afterwards.
_REMOVE_OTHER_DRIVERS = r"""cd /usr/lib/x86_64-linux-gnu/dpdk/pmds-*
needed=$(ldd /usr/bin/dpdk-testpmd ./librte_{net_mlx5,mempool_ring}.so | grep -o 'librte_\w*\.so')
ls | grep -vF "$needed" | xargs rm"""
_PACKET_LINE = re.compile(r"^ +src=.*\n +ol_flags:.*\n", re.MULTILINE)
_VERBOSE_PACKETS = 100
# cx-testpmd may leave out the lines of any more.
_VERBOSE_BACKLOG = 16_384


@dataclass(frozen=True)
class Run:
    instructions: float
    seen: Seen


def rows(lab: Lab, names: Sequence[str] = tuple(CASES)) -> Iterator[Row]:
    """The rows with these names. Each kind of traffic needs its own models, and so a guest."""
    for traffic in dict.fromkeys(CASES[name].work.traffic for name in names):
        cases = {name: CASES[name] for name in names if CASES[name].work.traffic == traffic}
        captures = [lab.folder / f"{side}.pcap" for side in ("ours", "peer")]
        nics = (port.nic(traffic, capture) for capture in captures)
        with lab.guest(*nics, machine=COUNTING) as guest:
            our_port, peer_port = map(Port, guest.nics, captures)
            ours = _Ours(guest, our_port)
            ours.measure((case.work, case.our_mode) for case in cases.values())
            peers = _Dpdk(guest, peer_port).search(cases)
        for name, case in cases.items():
            yield _row(name, ours.runs[case.work, case.our_mode], peers[name])


def _row(name: str, ours: Run, peers: Mapping[str, Run]) -> Row:
    if name == "eth-pcie":
        bus_bytes = {mode: run.seen.bus_bytes for mode, run in peers.items()}
        return Row(name, "bytes/packet", ours.seen.bus_bytes, bus_bytes)
    costs = {mode: run.instructions for mode, run in peers.items()}
    return Row(name, "instructions/packet", ours.instructions, costs)


class _Program:
    """Either testpmd on its port. `runs` has each run by its work and its device arguments."""

    name: str

    def __init__(self, guest: Guest, nic: Port) -> None:
        self.runs: dict[tuple[Work, str], Run] = {}
        self._guest = guest
        self._nic = nic

    def measure(self, wanted: Iterable[tuple[Work, str]]) -> None:
        """Makes the runs that are missing. Those with one setup and device share a process."""
        processes: dict[tuple[Setup, str], list[Work]] = defaultdict(list)
        for work, arguments in dict.fromkeys(wanted):
            if (work, arguments) in self.runs:
                continue
            if work.mode == "txonly":
                self._keep(work, arguments, self._send_until_signal(work, arguments))
            else:
                processes[work.setup, arguments].append(work)
        for (setup, arguments), works in processes.items():
            with self._at_prompt(arguments, setup) as testpmd:
                if setup.while_stopped:
                    testpmd.command(f"port stop 0\n{setup.while_stopped}\nport start 0")
                testpmd.command(setup.rules)
                self._check_mode(testpmd, arguments)
                for work in works:
                    self._keep(work, arguments, self._run(testpmd, work))

    def _at_prompt(self, arguments: str, setup: Setup) -> AbstractContextManager[Testpmd]:
        raise NotImplementedError

    def _command_line(self, arguments: str) -> str:
        raise NotImplementedError

    def _check_mode(self, testpmd: Testpmd, arguments: str) -> None:
        """Confirms what the model cannot see."""

    def _device(self, arguments: str) -> str:
        return f"{self._nic.model.address},{arguments}".rstrip(",")

    def _run(self, testpmd: Testpmd, work: Work) -> Run:
        testpmd.command(f"set fwd {work.mode}\nset burst {work.burst}")
        if work.shows:
            self._check_packets(testpmd, work, work.shows)
        # A warm-up, which pages in the code and the rings.
        self._forward(testpmd, work, work.packets // 10)
        return self._forward(testpmd, work, work.packets)

    def _check_packets(
        self, testpmd: Testpmd, work: Work, shows: Callable[[Sequence[str]], bool]
    ) -> None:
        """Has it print a few packets, in a run that is not counted."""
        testpmd.command("set verbose 1\nstart")
        start = len(testpmd.output)
        count = min(self._nic.trickle(_VERBOSE_PACKETS), _VERBOSE_BACKLOG)

        def lines() -> list[str]:
            return _PACKET_LINE.findall(testpmd.output[start:])

        wait_until(lambda: len(lines()) >= count, SECONDS, f"{self.name} to print {count} packets")
        expect(shows(lines()), f"{self.name}'s packets lack what {work.setup} gives:\n{lines()[0]}")
        self._finish(work, testpmd.stop())
        testpmd.command("set verbose 0")

    def _forward(self, testpmd: Testpmd, work: Work, packets: int) -> Run:
        testpmd.command("clear port stats all\nstart")
        self._nic.flow(work.mode, packets)
        arrived = f"RX-packets: {self._nic.count('frames_received')} "
        wait_until(
            lambda: arrived in testpmd.command("show port stats 0"), SECONDS, "the last frames"
        )
        return self._finish(work, testpmd.stop())

    def _send_until_signal(self, work: Work, arguments: str) -> Run:
        """Runs `txonly`, which would leave a prompt little of the guest's one CPU."""
        command = f"{self._command_line(arguments)} --forward-mode={work.mode}"
        with forwarding(self._guest, command, keep_stdin_open=True, timeout=SECONDS) as job:
            self._nic.flow(work.mode, work.packets)
            job.signal("INT")
            return self._finish(work, Forwarded.parse(job.wait(SECONDS).stdout))

    def _finish(self, work: Work, forwarded: Forwarded) -> Run:
        if forwarded.cycles_per_packet is None:
            raise LabError(f"testpmd counted no cycles:\n{forwarded.text}")
        dropped = re.findall(r"TX-dropped: (\d+)", forwarded.text)[-1]
        expect_equal(dropped, "0", "the packets that it dropped")
        seen = self._nic.finish(work, forwarded.received, forwarded.sent)
        return Run(forwarded.cycles_per_packet, seen)

    def _keep(self, work: Work, arguments: str, run: Run) -> None:
        """Fails unless the model saw the formats and the bursts that were asked for."""
        seen, label = run.seen, f"{self.name} {_name_of(work)} {arguments}".rstrip()
        asked = {
            "compressed_cqes": work.compresses and _dpdk.PLAIN_CQES not in arguments,
            "frames_in_strides": _dpdk.MULTI_PACKET_RECEIVE in arguments,
            "checksums_offloaded": work.mode == "csum",
        }
        # A card that cannot insert a tag needs it inlined, in one way or another.
        if work.inserted_vlan is None or _dpdk.INLINED_SENDS in arguments:
            asked["inline_segments"] = _dpdk.INLINED_SENDS in arguments
        if SINGLE_SENDS in arguments:
            asked["wqes_send"] = True
        details = [f"{run.instructions:.1f} instructions", *seen.details()]
        notice(f"{label}: {', '.join(details)}")
        expect_equal({name: seen.uses(name) for name in asked}, asked, f"what {label} used")
        if work.mode != "rxonly":
            # No poll can find more than a batch, so nearly all must have found exactly that.
            least = 0.99 * work.traffic.batch if work.traffic.batch else 0.95 * work.burst
            expect(seen.mean_burst > least, f"{label} had bursts of {seen.mean_burst:.2f}")
        self.runs[work, arguments] = run


class _Ours(_Program):
    name = "cxpmd"

    def __init__(self, guest: Guest, nic: Port) -> None:
        super().__init__(guest, nic)
        # From the guest's own disk, so that no page of the program is fetched while it is counted.
        guest.run(f"cp /opt/cxpmd/cx-testpmd /root; cx-tool bind {nic.model.address}", SECONDS)

    def _command_line(self, arguments: str) -> str:
        return f"/root/cx-testpmd -a {self._device(arguments)} -- {_RINGS}"

    def _at_prompt(self, arguments: str, setup: Setup) -> AbstractContextManager[Testpmd]:
        return at_prompt(self._guest, f"{self._command_line(arguments)} -i {setup.options}")


class _Dpdk(_Program):
    name = "DPDK"

    def __init__(self, guest: Guest, nic: Port) -> None:
        super().__init__(guest, nic)
        _dpdk.load_drivers(guest)
        guest.run(_REMOVE_OTHER_DRIVERS, SECONDS)

    def search(self, cases: Mapping[str, Case]) -> dict[str, dict[str, Run]]:
        """For each case, the runs that count, by the name of their mode."""
        self.measure((case.work, mode) for case in cases.values() for mode in case.modes.values())
        modes = {name: self._modes_that_count(case) for name, case in cases.items()}
        self.measure((cases[name].work, mode) for name in cases for mode in modes[name].values())
        return {
            name: {title: self.runs[case.work, mode] for title, mode in modes[name].items()}
            for name, case in cases.items()
        }

    def _modes_that_count(self, case: Case) -> dict[str, str]:
        best = min(case.modes, key=lambda name: self.runs[case.work, case.modes[name]].instructions)
        sending = {
            f"{best}, {name}": f"{case.modes[best]},{mode}".lstrip(",")
            for name, mode in case.send_modes.items()
        }
        return sending if case.only_send_modes else {**case.modes, **sending}

    def _command_line(self, arguments: str) -> str:
        eal = f"--lcores 0@0,1@0 --in-memory --no-telemetry -a {self._device(arguments)}"
        options = f"{_DPDK_OPTIONS} --total-num-mbufs=16384 --disable-link-check"
        return f"stdbuf -oL dpdk-testpmd {eal} -- {options}"

    def _at_prompt(self, arguments: str, setup: Setup) -> AbstractContextManager[Testpmd]:
        options = f"{_DPDK_OPTIONS} {setup.options} {setup.dpdk_options}"
        return _dpdk.testpmd(self._guest, {self._nic.model: arguments}, options)

    def _check_mode(self, testpmd: Testpmd, arguments: str) -> None:
        is_vector = "Vector" in testpmd.burst_modes()[0]
        expect_equal(is_vector, _dpdk.SCALAR not in arguments, f"its vector mode with {arguments}")


def _name_of(work: Work) -> str:
    return next(name for name, case in CASES.items() if case.work == work)
