"""The guest's machine, and the QEMU command line that makes it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .image import Image


@dataclass(frozen=True)
class Machine:
    """The ways in which guests differ, other than their NICs."""

    iommu: bool = True
    iommu_address_bits: int = 48
    """39 or 48."""
    shared_group: bool = False
    """Whether the NICs are functions of one slot, on bus `port0`, and so in one IOMMU group."""
    icount: bool = False
    """Whether the guest has one CPU, whose `rdtsc` counts instructions."""
    newest_kernel: bool = False
    """Whether it boots the newest kernel in Debian's backports."""
    old_kernel: bool = False
    """Whether it boots that of the Debian before, which can offload `tc` rules."""
    cpus: int = 2
    memory_mib: int = 2048
    hugepages: int = 256
    """How many 2 MiB pages are reserved at boot."""
    kernel_args: Sequence[str] = ()
    qemu_args: Sequence[str] = ()
    timeout: float = 600
    """The seconds from boot after which the guest is killed."""

    def nic_place(self, index: int) -> tuple[int, int]:
        """The root port and the function number of a NIC."""
        return (0, index) if self.shared_group else (index, 0)

    def nic_address(self, index: int) -> str:
        """The PCI address of a NIC."""
        port, function = self.nic_place(index)
        return f"0000:{port + 1:02x}:00.{function}"


@dataclass(frozen=True)
class Share:
    """A folder of the host that the guest mounts."""

    tag: str
    source: Path
    target: str
    mount_options: str


@dataclass(frozen=True)
class Files:
    """The host's files that one boot uses."""

    vmlinuz: Path
    initramfs: Path
    console: Path
    agent_socket: Path
    nic_sockets: Sequence[Path]
    shares: Sequence[Share]


def command(image: Image, machine: Machine, files: Files) -> list[str | Path]:
    """The command line. Emulation is used even where KVM exists, so that results are alike."""
    memory = f"{machine.memory_mib}M"
    kernel_args = ["console=ttyS0", "quiet", "panic=-1", "log_buf_len=4M", "mitigations=off"]
    # On a busy host the emulated timer can miss the kernel's check, which then panics.
    kernel_args += ["no_timer_check", "tsc=reliable", f"hugepages={machine.hugepages}"]
    argv = image.program("/usr/bin/qemu-system-x86_64")
    argv += ["-L", image.root / "usr/share/qemu", "-L", image.root / "usr/share/seabios"]
    argv += ["-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"]
    argv += ["-accel", "tcg", "-cpu", "max,la57=off", "-M", "q35,memory-backend=ram,sata=off"]
    argv += ["-m", memory, "-object", f"memory-backend-memfd,id=ram,size={memory},share=on"]
    argv += ["-smp", "1", "-icount", "shift=0"] if machine.icount else ["-smp", str(machine.cpus)]
    if machine.iommu:
        # Caching mode makes the guest announce each map, which QEMU passes on to the model.
        iommu = f"intel-iommu,caching-mode=on,intremap=on,aw-bits={machine.iommu_address_bits}"
        argv += ["-device", iommu]
        kernel_args.append("intel_iommu=on")
    argv += _nics(machine, files.nic_sockets)
    argv += ["-drive", f"file={_escaped(image.disk)},format=raw,if=virtio,snapshot=on"]
    for share in files.shares:
        export = f"local,path={_escaped(share.source)},mount_tag={share.tag},security_model=none"
        read_only = "on" if "ro" in share.mount_options.split(",") else "off"
        argv += ["-virtfs", f"{export},multidevs=remap,readonly={read_only}"]
    argv += ["-chardev", f"file,id=console,path={_escaped(files.console)}"]
    argv += ["-serial", "chardev:console"]
    argv += ["-chardev", f"socket,id=agent,path={_escaped(files.agent_socket)}"]
    argv += ["-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent"]
    argv += ["-kernel", files.vmlinuz, "-initrd", files.initramfs]
    argv += ["-append", " ".join([*kernel_args, *machine.kernel_args])]
    return [*argv, *machine.qemu_args]


def _nics(machine: Machine, sockets: Sequence[Path]) -> list[str]:
    argv = []
    for index, path in enumerate(sockets):
        port, function = machine.nic_place(index)
        if function == 0:
            argv += ["-device", f"pcie-root-port,id=port{port},chassis={port + 1}"]
        device = {
            "driver": "vfio-user-pci",
            "socket": {"type": "unix", "path": str(path)},
            "bus": f"port{port}",
            "addr": f"0.{function}",
            "multifunction": machine.shared_group,
            "rombar": 0,
            # QEMU's own five seconds are too few for a model on a busy host.
            "x-msg-timeout": 60_000,
        }
        argv += ["-device", json.dumps(device)]
    return argv


def _escaped(path: Path) -> str:
    return str(path).replace(",", ",,")
