"""cxpmd's firmware commands against those of real drivers on the same models, field by field."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from ... import Guest, Lab, Model, Nic, expect, expect_equal
from .._linux import LOAD_FOR_VERBS
from ..layouts import ours as registry
from . import ethernet, link, module, rdma, reasons, rules
from .compare import Comparison, out_of_order
from .decode import Command, Decoder
from .reasons import Difference

# Each has `OURS`, functions that are given a NIC on vfio-pci, and `THEIRS`, functions by the name
# of their driver that are given it on Linux's.
_TOPICS = [ethernet, module, rdma, link]
_PROFILES = ["cx6dx", "cx4lx", "vf"]
_SECONDS = 300
# A check for each, with patterns for its commands' names. A command belongs to the first that fits.
_FAMILIES = {
    "bring-up and teardown": "*_HCA *_HCA_CAP *_ISSI *_PAGES",
    "event queues": "*_EQ",
    "completion queues": "*_CQ",
    "send queues": "*_SQ *_TIS",
    "receive queues": "*_RQ",
    "RSS and flow tables": "*_RQT *_TIR *_FLOW_*",
    "RC queue pairs and DC initiators": "*_QP",
    "shared receive queues": "*_RMP *_SRQ",
    "DC targets": "*_DCT",
    "memory keys": "*_MKEY",
    "the link's settings": "MODIFY_VPORT_STATE */PAOS/* */PTYS/* */PPLM/* */PFCC/*",
    "the port, its counters and all else": "*",
}


def run(lab: Lab) -> None:
    decoder = Decoder(registry.load(lab.folder))
    comparison = Comparison(reasons.load())
    devices = [f"emu,profile={name}" for name in _PROFILES]
    devices[0] += f",{link.OPTIONS}"
    with lab.guest(*(Nic(device, trace=True) for device in devices)) as guest:
        _exercise(guest)
        traces = [_read(decoder, nic) for nic in guest.nics]
        with lab.check("cx-tool finds the link's settings that ethtool made"):
            link.check_what_linux_left(guest, guest.nics[0])

    unexplained: dict[Difference, str] = {}
    for profile, (ours, theirs) in zip(_PROFILES, traces, strict=True):
        for difference, driver in comparison.unexplained(ours, theirs).items():
            unexplained.setdefault(difference, f"{driver} on {profile}")
    for family in _FAMILIES:
        count = sum(_family(each.kind) == family for ours, _ in traces for each in ours)
        with lab.check(f"{family}: each difference in {count} commands has a reason"):
            expect(count, "cxpmd sent none")
            _expect_none({d: who for d, who in unexplained.items() if _family(d.kind) == family})
    with lab.check("every reason is used"):
        expect_equal([reason.place for reason in comparison.unused], [], "what is left over")
    with lab.check("bring-up and teardown go in Linux's order"):
        for ours, theirs in traces:
            expect_equal(out_of_order(_life(ours), _life(theirs)), [], "what is out of place")
    _check_that_mistakes_show(lab, traces[0][1])
    rules.check(lab, decoder)


def _exercise(guest: Guest) -> None:
    # All are bound first, since mlx5_core takes every free function when it loads.
    guest.run("\n".join(f"cx-tool bind {nic.address}" for nic in guest.nics), _SECONDS)
    guest.run(LOAD_FOR_VERBS, _SECONDS)
    for nic in guest.nics:
        nic.mark("cxpmd")
        for topic in _TOPICS:
            for exercise in topic.OURS:
                exercise(guest, nic)
        nic.mark("Linux")
        guest.run(f"cx-tool unbind {nic.address}", _SECONDS)
        for topic in _TOPICS:
            for driver, exercise in topic.THEIRS.items():
                nic.mark(driver)
                exercise(guest, nic)
        nic.mark("Linux")
        guest.run(f"cx-tool bind {nic.address} --force", _SECONDS)


def _read(decoder: Decoder, nic: Model) -> tuple[list[Command], list[Command]]:
    """Our commands, and those of the real drivers that succeeded."""
    ours, theirs = nic.commands("cxpmd"), []
    ours += [each for each in nic.commands(rdma.WINDOW_POOL) if each["name"] == "CREATE_MKEY"]
    expect_equal([each["reason"] for each in ours if each["status"]], [], "what cxpmd was refused")
    for driver in dict.fromkeys(name for topic in _TOPICS for name in topic.THEIRS):
        accepted = (each for each in nic.commands(driver) if not each["status"])
        theirs += decoder.commands(accepted, driver)
    return decoder.commands(ours, "cxpmd"), theirs


def _family(kind: str) -> str:
    name = kind if kind.startswith("ACCESS_REG/") else kind.partition("/")[0]
    fits = (f for f, names in _FAMILIES.items() if any(fnmatchcase(name, n) for n in names.split()))
    return next(fits)


def _life(commands: Sequence[Command]) -> list[Command]:
    """The commands that change the function's state, from its first start to its first stop."""
    changing = [
        each
        for each in commands
        if (_family(each.kind) == _family("INIT_HCA") and not each.kind.startswith("QUERY_HCA_CAP"))
        or "HOST_ENDIANNESS" in each.kind
    ]
    kinds = [each.kind for each in changing]
    # Between these two, pages come and go as the firmware asks.
    start, stop = kinds.index("INIT_HCA") + 1, kinds.index("TEARDOWN_HCA")
    life = changing[:start] + changing[stop : kinds.index("DISABLE_HCA") + 1]
    return [
        each
        for each, last in zip(life, [None, *life], strict=False)
        if not last or each.kind != last.kind
    ]


def _expect_none(found: Mapping[Difference, str]) -> None:
    lines = [f"    {difference}  (from {who})" for difference, who in found.items()]
    cure = f"Mend cxpmd, or give the reason in {reasons.FOLDER}. Our value comes first:"
    expect(not found, "\n".join([cure, *sorted(lines)]))


def _check_that_mistakes_show(lab: Lab, theirs: Sequence[Command]) -> None:
    with lab.check("a wrong field, a missing command, a wrong order and an idle reason are caught"):
        life = _life(theirs)
        # One of each kind, since every command is held against all others of its kind.
        theirs = list({each.kind: each for each in theirs}.values())
        queue = next(each for each in theirs if each.kind == "CREATE_SQ")
        wrong = replace(queue, fields={**queue.fields, "ctx.hairpin": 1})
        ours = [each for each in theirs if each.kind != "INIT_HCA"] + [wrong]
        comparison = Comparison(reasons.parse("Idle.\n  CREATE_SQ ctx.hairpin 0 1"))
        found = list(map(str, comparison.unexplained(ours, theirs)))
        expect_equal(
            found, ["INIT_HCA only-theirs", "CREATE_SQ ctx.hairpin 0x1 0x0"], "the finding"
        )
        expect_equal(len(comparison.unused), 1, "the number of idle reasons")
        expect(out_of_order([life[1], life[0], *life[2:]], life), "the order passed")
