"""A running guest and its model NICs."""

import re
import shlex
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from . import initramfs, kernel, qemu
from .host import REPOSITORY, LabError, Process, read_text, reference_data, tail
from .image import Image
from .jobs import DEFAULT_TIMEOUT, Agent, Job, Result
from .model import Model, Nic
from .qemu import Machine, Share

AS_USER = "setpriv --reuid=lab --regid=lab --clear-groups"
"""Put before a command to run it as the guest's unprivileged user, `lab`."""

PREFIX = "/opt/cxpmd"
"""Where the guest has our programs and, if they were installed, our libraries."""

_BOOT_SECONDS = 180
_WARNING_LEVEL = 4
# What the kernel says when a busy host makes its timers late.
_OF_LOAD = ("hrtimer: interrupt took", "sched: DL replenish lagged")


@dataclass(frozen=True)
class KernelMessage:
    """A line of the kernel's log. Levels run from 0, an emergency, to 7, debugging."""

    level: int
    text: str

    @property
    def is_complaint(self) -> bool:
        """Whether it is a warning or worse, about anything but the host's load."""
        return self.level <= _WARNING_LEVEL and not any(late in self.text for late in _OF_LOAD)


class Guest:
    """A booted guest. No NIC driver is loaded until a command loads it."""

    def __init__(self, agent: Agent, nics: Sequence[Model]) -> None:
        self.nics = nics
        self._agent = agent
        self._messages_seen = 0

    def start(self, command: str, interactive: bool = False) -> Job:
        """Starts a command, as root in /lab, under `bash -e -o pipefail`."""
        return self._agent.start(command, interactive)

    def run(self, command: str, timeout: float = DEFAULT_TIMEOUT, check: bool = True) -> Result:
        """Runs a command to its end. Raises if it is late or, with `check`, if it fails."""
        return self.start(command).wait(timeout, check)

    def output(self, command: str, timeout: float = DEFAULT_TIMEOUT) -> str:
        """The standard output of a command that must succeed, stripped."""
        return self.run(command, timeout).stdout.strip()

    def netdev(self, nic: Model) -> str:
        """The name of the interface that mlx5_core made for a NIC."""
        return self.output(f"ls /sys/bus/pci/devices/{nic.address}/net")

    def kernel_messages(self) -> list[KernelMessage]:
        """What the kernel has logged since the last call or, at first, since the boot ended."""
        lines = re.findall(r"^<(\d+)>(.*)", self.output("dmesg --raw"), re.MULTILINE)
        fresh, self._messages_seen = lines[self._messages_seen :], len(lines)
        return [KernelMessage(int(priority) % 8, text) for priority, text in fresh]


@contextmanager
def boot(
    image: Image, machine: Machine, nics: Sequence[Nic], programs: Path, shared: Path, logs: Path
) -> Iterator[Guest]:
    """Boots a guest, and ends it and its models on the way out."""
    with ExitStack() as cleanup:
        # Socket paths are short, and the checkout's may not be.
        sockets = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cxlab-")))
        models = []
        for index, nic in enumerate(nics):
            name, address = f"nic{index}", machine.nic_address(index)
            model = Model(programs / "cx-emu", nic, address, logs / name, sockets / name)
            cleanup.enter_context(model.process)
            model.wait_until_listening()
            models.append(model)

        jobs = logs / "jobs"
        jobs.mkdir()
        shares = _shares(programs, shared, jobs)
        booted = kernel.stable(image)
        if machine.newest_kernel or machine.old_kernel:
            booted = kernel.newest(image) if machine.newest_kernel else kernel.previous(image)
            target = f"/usr/lib/modules/{booted.release}"
            shares.append(Share("modules", booted.modules, target, "ro,cache=loose"))
        files = qemu.Files(
            vmlinuz=booted.vmlinuz,
            initramfs=sockets / "initramfs",
            console=logs / "console.log",
            agent_socket=sockets / "agent",
            nic_sockets=[model.socket for model in models],
            shares=shares,
        )
        initramfs.write(files.initramfs, image, booted, _settings(files.shares, models))
        listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(files.agent_socket))
        listener.listen()

        modules = {"QEMU_MODULE_DIR": str(image.libraries / "qemu")}
        emulator = Process(qemu.command(image, machine, files), logs / "qemu.log", modules)
        cleanup.enter_context(emulator)
        deadline = time.monotonic() + machine.timeout
        watchdog = threading.Timer(machine.timeout, emulator.stop)
        watchdog.start()
        cleanup.callback(watchdog.cancel)

        def check_alive() -> None:
            if time.monotonic() >= deadline:
                raise LabError(f"the guest ran over its {machine.timeout:g} s")
            if emulator.status is not None:
                last_words = tail(read_text(files.console) + read_text(emulator.log))
                raise LabError(f"the guest has ended (QEMU gave {emulator.status}):\n{last_words}")
            for model in models:
                if model.process.status not in (None, 0):
                    raise model.failure()

        agent = Agent(cleanup.enter_context(_accept(listener, check_alive)), jobs, check_alive)
        if not agent.wait(lambda: agent.ready, _BOOT_SECONDS):
            raise LabError(f"the guest did not boot in {_BOOT_SECONDS} s")
        guest = Guest(agent, models)
        guest.kernel_messages()
        yield guest

        emulator.stop()
        for model in models:
            if model.process.stop() != 0:
                raise model.failure()


def _shares(programs: Path, shared: Path, jobs: Path) -> list[Share]:
    shares = [
        Share("lab", shared, "/lab", "rw"),
        Share("jobs", jobs, "/run/jobs", "rw"),
        Share("programs", programs, PREFIX, "ro,cache=loose"),
        Share("repository", REPOSITORY, "/repository", "ro,cache=loose"),
    ]
    if reference := reference_data():
        shares.append(Share("reference", reference, "/reference", "ro,cache=loose"))
    return shares


def _settings(shares: Sequence[Share], models: Sequence[Model]) -> dict[str, str]:
    """The files that guest/init and guest/agent read."""
    variables = {
        "PATH": f"{PREFIX}:/usr/sbin:/usr/bin",
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "FI_PROVIDER_PATH": f"{PREFIX}/lib/libfabric",
        "PKG_CONFIG_PATH": f"{PREFIX}/lib/pkgconfig",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }
    variables |= {f"NIC{index}": model.address for index, model in enumerate(models)}
    if reference_data():
        variables["CXPMD_REFERENCE_DATA"] = "/reference"
    exports = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    mounts = (f"{share.tag} {share.target} {share.mount_options}\n" for share in shares)
    return {"environment": "".join(exports), "shares": "".join(mounts)}


def _accept(listener: socket.socket, check_alive: Callable[[], None]) -> socket.socket:
    listener.settimeout(0.1)
    while True:
        check_alive()
        with suppress(TimeoutError):
            return listener.accept()[0]
