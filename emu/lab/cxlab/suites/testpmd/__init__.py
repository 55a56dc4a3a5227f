"""One script through DPDK's testpmd and through cx-testpmd: the same counts, the same bytes."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ... import Lab, expect, expect_equal, wait_until
from .. import _pcap
from .._cable import FarEnd, cable
from .._dpdk import load_drivers, testpmd
from .._health import expect_all_quiet
from .._testpmd import SECONDS, Testpmd, at_prompt
from . import traffic

_OPTIONS = "--mbuf-size=4096 --enable-rx-cksum --tx-ip=198.19.0.1,198.19.0.2 --tx-offloads=0x8000"
# What is compared of each answer. DPDK counts only a full ring as dropped, and its mlx5 driver
# calls no checksum bad, so those counts are not.
_FACTS = re.compile(
    r"(?:[RT]X-(?:packets|bytes)|hits| bytes): +\d+"
    r"|RX Port= ?\d+/Queue= ?\d+|Flow rule (?:#\d+ )?\w+|^\d+\t\d+\t\d+\t[i-][e-]-\t.*\w"
    r"|^[0-9A-F]{80}|(?:Parse tunnel|Ingress traffic) .*\w",
    re.MULTILINE,
)


@dataclass(frozen=True)
class _Step:
    name: str
    frames_out: int
    has_tunnels: bool
    is_isolated: bool
    uncompared: list[str]
    commands: list[str]


def _steps() -> list[_Step]:
    steps = []
    for part in Path(__file__).with_name("common.cmd").read_text().split("\n## ")[1:]:
        heading, *lines = (line for line in part.splitlines() if line and line[0] != "#")
        name, _, terms = heading.rpartition(": ")
        setting, *uncompared = terms.split(" without ")
        count, *words = setting.split()
        expect(set(words) <= {"tunneled", "isolated"}, f"an unknown word in: {heading}")
        steps.append(
            _Step(name, int(count), "tunneled" in words, "isolated" in words, uncompared, lines)
        )
    return steps


def _feed(program: Testpmd, end: FarEnd, step: _Step) -> None:
    before = end.model.stats()["frames_received"]
    end.send(traffic.tunnels() if step.has_tunnels else traffic.frames())
    arrived = end.model.stats()["frames_received"] - before
    if step.is_isolated:
        # Under DPDK, Linux gets the rest.
        arrived = step.frames_out

    def all_taken() -> bool:
        return f"RX-packets: {arrived} " in program.command("show port stats 0")

    wait_until(all_taken, SECONDS, f"it to take {arrived} frames")


def _perform(program: Testpmd, end: FarEnd, step: _Step) -> tuple[list[str], list[bytes]]:
    """The facts that a program printed, and the frames that it sent."""
    answers = []
    for command in step.commands:
        if command.startswith("start"):
            program.command("clear port stats all")
        answers.append(program.command(command))
        if command == "start":
            _feed(program, end, step)
        elif command == "stop":
            answers.append(program.command("show port stats all"))
    facts = [" ".join(fact.split()) for fact in _FACTS.findall("".join(answers))]
    facts = [fact for fact in facts if fact.partition(":")[0] not in step.uncompared]
    # The model may still be sending, and TSO makes more frames than a program counts.
    frames = end.receive(step.frames_out)
    # Several queues send in no fixed order.
    return facts, sorted(frames) if any("Queue=" in fact for fact in facts) else frames


def run(lab: Lab) -> None:
    with ExitStack() as cleanup:
        cables = [cleanup.enter_context(cable(lab, name)) for name in ("dpdk", "cxpmd")]
        guest = cleanup.enter_context(lab.guest(*(each.nic for each in cables)))
        their_end, our_end = (each.plug(nic) for each, nic in zip(cables, guest.nics, strict=True))
        guest.run(f"cx-tool bind {our_end.model.address}", SECONDS)
        load_drivers(guest)
        guest.kernel_messages()
        with (
            testpmd(guest, {their_end.model: ""}, _OPTIONS) as dpdk,
            at_prompt(guest, f"cx-testpmd -a {our_end.model.address} -- -i {_OPTIONS}") as cxpmd,
        ):
            for step in _steps():
                with lab.check(step.name):
                    their_facts, their_frames = _perform(dpdk, their_end, step)
                    our_facts, our_frames = _perform(cxpmd, our_end, step)
                    expect_equal(len(their_frames), step.frames_out, "the frames that DPDK sent")
                    _pcap.expect_frames(our_frames, their_frames)
                    expect(any("X-bytes" in fact for fact in their_facts), "no counts were read")
                    expect_equal(our_facts, their_facts, "what cx-testpmd printed")
        with lab.check("the kernel logged no complaint, and the models saw no fault"):
            expect_all_quiet(guest)
