"""Linux on firmware that warns, refuses pages, crashes, is reset, or starts slowly."""

import json
from collections.abc import Sequence

from ... import Guest, Lab, Model, expect, expect_equal, wait_until
from .port import PATIENCE, Port, expect_soon

_DRIVER = "/sys/bus/pci/drivers/mlx5_core"
# What `fault vf-pages` asks for.
_VF_PAGES = 40
# A dynamic POSIX clock's id is made from its file descriptor.
_READ_CLOCK = """python3 -S -c '
import glob, os, time
name = os.path.basename(glob.glob("/sys/class/net/cx/device/ptp/*")[0])
print(time.clock_gettime(~os.open("/dev/" + name, os.O_RDONLY) << 3 | 3))'"""
_REAL_TIME_AT_START = 1_700_000_000


def check_running(lab: Lab, warned: Port, real_time: Port, peer: Port) -> None:
    """`warned` has `health=warning`. `real_time` has only that clock, and is cabled to `peer`."""
    guest = warned.guest
    with lab.check("a syndrome without RFR is reported once, and is not fatal"):
        device = f"pci/{warned.model.address}"
        reporters = json.loads(guest.output(f"devlink -j health show {device}"))["health"][device]
        errors = {each["reporter"]: each["error"] for each in reporters}
        expect_equal((errors["fw"], errors["fw_fatal"]), (1, 0), "the counts of errors")
        diagnosis = guest.output(f"devlink health diagnose {device} reporter fw")
        expect("High temperature" in diagnosis, diagnosis)
    with lab.check("timestamps of the real-time clock lie between two readings of it"):
        _check_real_time(real_time, peer)


def check_faults(lab: Lab, guest: Guest, pfs: tuple[int, int], vf: Model) -> None:
    """This must come last. `pfs` are the indices of two unused NICs on one cable."""
    with lab.check("a refusal of pages is ignored, and a VF's pages go with one event"):
        _check_pages(guest, guest.nics[pfs[0]])
    with lab.check("a probe waits through reads of all ones, and then heeds the embedded CPU bit"):
        _check_start(guest, vf)
    with lab.check("RFR and another function's firmware reset are fatal, and a reset cures them"):
        crashed, reset = (guest.nics[index] for index in pfs)
        crashed.control("fault crash")
        reset.control("fault reset")
        recovered = "health recovery succeeded"
        _wait_for_log(
            guest,
            [(crashed, words) for words in ("Fatal error 5", "Issuing FW Reset", recovered)]
            + [(reset, words) for words in ("Fatal error 3", recovered)],
        )
        near, far = (Port(lab, guest, index) for index in pfs)
        for port in (near, far):
            port.wait_for_link()
        near.ping(far.ip)


def _check_start(guest: Guest, nic: Model) -> None:
    guest.run(f"echo {nic.address} > {_DRIVER}/unbind", PATIENCE)
    nic.mark("embedded")
    nic.control("fault embedded-cpu")
    nic.control("fault silence")
    probe = guest.start(f"echo {nic.address} > {_DRIVER}/bind")
    _wait_for_log(guest, [(nic, "firmware version: 65535.65535.65535")])
    nic.control("fault end-silence")
    # It fails, since the model has nothing else of a BlueField.
    probe.wait(PATIENCE, check=False)
    first = nic.commands("embedded")[0]
    flag = bytes.fromhex(first["input"])[8] >> 7
    expect_equal((first["name"], flag), ("ENABLE_HCA", 1), "embedded_cpu_function")


def _check_real_time(port: Port, peer: Port) -> None:
    capture = port.start(
        f"{_READ_CLOCK}\n"
        "tcpdump -i cx -p -n -tt -c 1 -j adapter_unsynced --immediate-mode | cut -d ' ' -f 1\n"
        f"{_READ_CLOCK}"
    )
    capture.wait_for("listening on", PATIENCE)
    peer.run(f"ping -c 1 -w 60 {port.ip}")
    times = [float(line) for line in capture.wait(PATIENCE).stdout.split()]
    expect(len(times) == 3 and times == sorted(times), f"clock, stamp and clock are {times}")
    expect(0 < times[0] - _REAL_TIME_AT_START < 3600, f"the clock shows {times[0]}")


def _check_pages(guest: Guest, nic: Model) -> None:
    guest.run("mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug")
    guest.kernel_messages()

    def count(name: str) -> int:
        return int(guest.output(f"cat /sys/kernel/debug/mlx5/{nic.address}/pages/fw_pages_{name}"))

    nic.control("fault refuse-pages")
    nic.control("fault vf-pages")
    expect_soon(lambda: count("give_dropped"), _VF_PAGES, "the pages that were refused")
    nic.control("fault vf-pages")
    # The model has no SR-IOV capability, so Linux takes function 1 for a subfunction.
    expect_soon(lambda: count("sfs"), _VF_PAGES, "the VF's pages")
    nic.mark("release")
    nic.control("fault release-vf-pages")
    expect_soon(lambda: count("sfs"), 0, "the VF's pages")
    names = [command["name"] for command in nic.commands("release")]
    expect("MANAGE_PAGES" not in names, "Linux asked for pages that it had been told were free")
    complaints = [message.text for message in guest.kernel_messages() if message.is_complaint]
    expect_equal(complaints, [], "what the kernel complained of")


def _wait_for_log(guest: Guest, wanted: Sequence[tuple[Model, str]]) -> None:
    """Waits until the kernel has logged each of these words about its NIC."""
    missing = list(wanted)

    def has_all() -> bool:
        for text in (message.text for message in guest.kernel_messages()):
            missing[:] = [it for it in missing if not (it[0].address in text and it[1] in text)]
        return not missing

    wait_until(has_all, 2 * PATIENCE, f"the kernel to log {[words for _, words in wanted]}")
