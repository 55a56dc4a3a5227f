"""The module, the reason for a link that is down, and the slot's power."""

from collections.abc import Iterator
from contextlib import contextmanager

from ... import Guest, Model, expect
from .._testpmd import SECONDS


@contextmanager
def _in_trouble(nic: Model) -> Iterator[None]:
    nic.control("link_fault 13")
    nic.control("slot_power 25")
    yield
    nic.control("link_fault 0")
    nic.control("slot_power 75")


def _is_compared(nic: Model) -> bool:
    """One PF is enough, since no capability changes these commands."""
    return "cx6dx" in nic.device


def cxpmd(guest: Guest, nic: Model) -> None:
    if not _is_compared(nic):
        return
    with _in_trouble(nic):
        shown = guest.run(
            "printf '%s\\n' 'show port info 0' 'show port 0 module_eeprom' |"
            f"cx-testpmd -a {nic.address} -- -i --disable-link-check 2>&1",
            SECONDS,
        ).stdout
    for words in ("RS FEC is not locked", "length: 640 bytes", "insufficient power (25 W)"):
        expect(words in shown, f"cx-testpmd did not say `{words}`:\n{shown}")


def linux(guest: Guest, nic: Model) -> None:
    if not _is_compared(nic):
        return
    netdev = guest.netdev(nic)
    with _in_trouble(nic):
        guest.run(
            f"""
            ip link set {netdev} up
            ethtool {netdev}
            ethtool -m {netdev}
            for page in 1 2; do ethtool -m {netdev} hex on page $page offset 128 length 128; done
            ip link set {netdev} down
            """,
            SECONDS,
        )


OURS = [cxpmd]
THEIRS = {"Linux": linux}
