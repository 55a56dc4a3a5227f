"""Debian's dpdk-testpmd on the model: the formats that make a card fast, and the offloads."""

from contextlib import ExitStack

from ... import Lab
from .._cable import cable
from .._dpdk import load_drivers
from .._health import expect_all_quiet
from . import flows, formats, offloads

_CARDS = {"prompt": "", "irregular": "timing=irregular", "vf": "profile=vf", "cx5": "profile=cx5"}


def run(lab: Lab) -> None:
    with ExitStack() as cleanup:
        cables = [cleanup.enter_context(cable(lab, *card)) for card in _CARDS.items()]
        guest = cleanup.enter_context(lab.guest(*(each.nic for each in cables)))
        load_drivers(guest)
        guest.kernel_messages()
        prompt, irregular, vf, cx5 = (
            each.plug(nic) for each, nic in zip(cables, guest.nics, strict=True)
        )
        # On a VF, DPDK asks Linux for promiscuous mode, which warns while tags are stripped.
        guest.run(f"ethtool --offload {guest.netdev(vf.model)} rxvlan off")
        formats.run(lab, guest, prompt, irregular, vf)
        flows.run(lab, guest, prompt)
        offloads.run(lab, guest, prompt, cx5)
        with lab.check("the kernel logged no complaint, and the models saw no fault"):
            expect_all_quiet(guest)
