"""cxpmd's commands for DC targets and initiators, against those that UCX writes with DevX."""

from collections.abc import Sequence
from pathlib import Path

from ... import Guest, Lab, Model, expect, expect_equal
from .._rdma import peer
from ..compare_commands import reasons
from ..compare_commands.compare import Comparison
from ..compare_commands.decode import Command, Decoder

_REASONS = Path(__file__).with_name("reasons.txt")


def check(lab: Lab, decoder: Decoder, guest: Guest, card: Model, ucx: Sequence[Command]) -> None:
    """`card` is on vfio-pci, and has the profile of the NIC that was sent the commands `ucx`."""
    comparison = Comparison(reasons.parse(_REASONS.read_text(), _REASONS.name))
    with lab.check("each difference from UCX's commands for DCTs and DCIs has a reason"):
        # As UCX has them by default.
        settings = peer.Settings(
            key=0x1EE7A330,
            streams=1,
            errored_streams=1,
            traffic_class=106,
            priority=0,
            flow_label=0,
        )
        job = guest.start(f"exec {peer.CXPMD} {card.address},ip=10.0.0.9/24", interactive=True)
        with peer.running(job, settings) as alone:
            alone.ask("connect", alone.endpoint)
        ours = _of_dc(decoder.commands(card.commands(), "cxpmd"))
        kinds = {each.kind for each in ours}
        expect({"CREATE_DCT", "RTR2RTS_QP/DCI"} <= kinds, f"cxpmd sent only {kinds}")
        found = sorted(f"    {each}" for each in comparison.unexplained(ours, _of_dc(ucx)))
        cure = f"Mend cxpmd, or give the reason in {_REASONS}. Our value comes first:"
        expect(not found, "\n".join([cure, *found]))
    with lab.check("every reason is used"):
        expect_equal([reason.place for reason in comparison.unused], [], "what is left over")


def _of_dc(commands: Sequence[Command]) -> list[Command]:
    return [each for each in commands if each.kind.endswith(("_DCT", "/DCI"))]
