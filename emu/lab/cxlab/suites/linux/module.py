"""The module, the reason for a link that is down, and the slot, as Linux and cxpmd see them."""

import json
import re
import subprocess
from typing import Any

from ... import Lab, expect, expect_equal
from .port import PATIENCE, Port, expect_soon

SLOW_SLOT = "pcie=3x8"
"""The option for the model that `check_slot` is given."""

_KINDS = ["sfp28", "sfp28-copper", "qsfp112", "qsfp112-copper", "qsfp28-copper", "qsfp28"]
_NAMES = {
    "vendor": "Vendor name",
    "vendor_oui": "Vendor OUI",
    "part_number": "Vendor PN",
    "revision": "Vendor rev",
    "serial_number": "Vendor SN",
    "date_code": "Date code",
}
# Our key, and patterns for ethtool's names of the reading and of its limits.
_READINGS = {
    "temperature_c": ("Module temperature", "Module temperature"),
    "voltage_v": ("Module voltage", "Module voltage"),
    "rx_power_mw": ("Receiver signal average optical power|Rcvr signal avg .*", "Laser rx power"),
    "tx_power_mw": ("Laser output power|Transmit avg optical power .*", "Laser output power"),
    "tx_bias_ma": ("Laser bias current|Laser tx bias current .*", "Laser bias current"),
}
# An incident, what ethtool then says of the link, and cxpmd's words for it.
_REASONS = [
    ("link_fault 13", "Logical mismatch, RS FEC is not locked", "RS FEC is not locked"),
    ("link_fault 39", "Autoneg, No HCD", "no speed in common"),
    ("module_fault high_temperature", "Overheat", "overheated"),
    ("module none", "No cable", "no cable"),
]


def check(lab: Lab, port: Port) -> None:
    """Leaves the port as it was, and the kernel's log read."""
    with lab.check("ethtool and cxpmd give the same reason for a link that is down"):
        for incident, theirs, ours in _REASONS:
            port.model.control(incident)
            port.wait_for_link(up=False)
            shown = port.run("ethtool cx").rpartition("Link detected: ")[2]
            expect_equal(shown, f"no ({theirs})", "ethtool's reason")
            told = _cx_tool(lab, "selftest --link-timeout=0", incident.replace(" ", "="))
            expect(re.search(f"link: comes up: .*{ours}", told), told)
        port.model.control("link_fault 0")
    with lab.check("Linux logs a hot module, its removal, heat, and too little slot power"):
        _check_log(port)
    for kind in _KINDS:
        with lab.check(f"ethtool -m and cx-tool module agree on {kind}"):
            port.model.control(f"module {kind}")
            ours = json.loads(_cx_tool(lab, "module --json", f"module={kind}"))
            _compare(ours, port.run("ethtool -m cx"))
    with lab.check("ethtool -m reads the bytes that cxpmd does, and the link is back"):
        port.run("ethtool -m cx raw on >module.bin")
        pages = json.loads(_cx_tool(lab, "module --hex --json", "module=qsfp28"))["pages"]
        theirs = (lab.shared / "module.bin").read_bytes().hex()
        expect_equal("".join(page["hex"] for page in pages), theirs, "the EEPROM")
        port.wait_for_link()


def check_slot(lab: Lab, port: Port) -> None:
    """For a port with `SLOW_SLOT`, whose driver has been loaded."""
    with lab.check("Linux and cx-tool doctor give the same figures for a slow slot"):
        address = port.model.address
        theirs = port.guest.output(f"dmesg | grep '{address}: .* available PCIe' | tail -1")
        # The function is still Linux's, which is a fault.
        ours = port.guest.output(f"cx-tool doctor {address} | grep ^warning || true")
        for line in (theirs, ours):
            expect_equal(re.findall(r"[\d.]+(?= Gb/s)", line), ["63.008", "252.048"], line)


def _check_log(port: Port) -> None:
    expected = [
        "Port module event[error]: module 1, Cable error, High Temperature",
        "Port module event: module 1, Cable unplugged",
        "High temperature on sensors with bit set 2 1",
        "Detected insufficient power on the PCIe slot (25W)",
    ]
    logged = ""

    def missing() -> list[str]:
        nonlocal logged
        logged += "".join(message.text for message in port.guest.kernel_messages())
        return [words for words in expected if words not in logged]

    port.model.control("overheat")
    port.model.control("slot_power 25")
    expect_soon(missing, [], "what Linux has not logged")
    port.model.control("slot_power 75")


def _cx_tool(lab: Lab, arguments: str, option: str) -> str:
    """What it prints on the host, for a model of its own."""
    argv = [str(lab.programs / "cx-tool"), *arguments.split(), "-d", f"emu,max_qp=1,{option}"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE, check=False)
    expect(done.stdout, done.stderr)
    return done.stdout


def _compare(ours: dict[str, Any], shown: str) -> None:
    rows = re.findall(r"^\s*(.+?)\s*: (.*?)\s*$", shown, re.MULTILINE)

    def numbers(name: str) -> list[float]:
        """Those of the rows so named. ethtool gives zeros for what a module does not have."""
        values = (value for key, value in rows if re.fullmatch(name, key))
        return [float(re.split(r"[^-\d.]", value)[0]) for value in values]

    def stated(name: str) -> list[float]:
        return [number for number in numbers(name) if number]

    for key, name in _NAMES.items():
        expect_equal(ours[key], dict(rows).get(name), name)
    expect_equal(ours["identifier"], int(dict(rows)["Identifier"].split()[0], 16), "the identifier")
    if ours["is_copper"]:
        lengths = stated(r"Length \(Copper.*|Cable assembly length")
        expect_equal([ours["cable_length_m"]], lengths, "the length")
    else:
        expect_equal([ours["wavelength_nm"]], stated("Laser wavelength"), "the wavelength")
    for key, (name, of_limits) in _READINGS.items():
        values = [each[key] for each in (ours, *ours["lanes"]) if each.get(key) is not None]
        expect_equal(values, stated(name), key)
        expect_equal(bool(ours["limits"][key]), not ours["is_copper"], f"whether {key} has limits")
        for limit, value in (ours["limits"][key] or {}).items():
            theirs = numbers(f"{of_limits} {limit.replace('_', ' ')} threshold")
            expect_equal([value], theirs, f"the {limit} of {key}")
