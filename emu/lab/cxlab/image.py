"""The guest: a Debian tree, which also holds the QEMU that runs it, and a disk made from it."""

import os
from dataclasses import dataclass
from pathlib import Path

from . import debian
from .cache import cached
from .host import LabError, run

# A change to any of these three builds a new guest.
_PACKAGES = """
    linux-image-amd64 linux-headers-amd64 busybox-static kmod procps util-linux mount pciutils
    iproute2 ethtool iputils-ping iputils-arping tcpdump tcpreplay tshark netcat-openbsd socat
    dpdk dpdk-dev rdma-core ibverbs-utils ibverbs-providers libibverbs-dev rdmacm-utils perftest
    libucx-dev ucx-utils python3 python3-pyverbs gcc g++ libc6-dev make pkgconf strace jq mawk
    systemd libfabric-dev libfabric-bin openmpi-bin libopenmpi-dev hpcc netpipe-openmpi
""".split()
# vfio-user-pci needs QEMU 10.1 or later.
_BACKPORTS = ["qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios"]
_DPKG_OPTIONS = [
    "force-unsafe-io",
    "path-exclude=/usr/share/man/*",
    "path-exclude=/usr/share/locale/*",
    "path-exclude=/usr/share/doc/*",
    "path-include=/usr/share/doc/rdma-core*",
    "path-exclude=/usr/lib/modules/*/kernel/sound/*",
    "path-exclude=/usr/lib/modules/*/kernel/drivers/gpu/*",
    "path-exclude=/usr/lib/modules/*/kernel/drivers/media/*",
    "path-exclude=/usr/lib/modules/*/kernel/drivers/net/wireless/*",
]

_BOOTSTRAP_SECONDS = 900
_DISK_SECONDS = 300
_DISK_SIZE = "4G"


@dataclass(frozen=True)
class Image:
    """A built guest. Nothing writes to it."""

    root: Path
    disk: Path

    @property
    def kernel_release(self) -> str:
        """The release of the kernel that is installed in it."""
        return next((self.root / "boot").glob("vmlinuz-*")).name.removeprefix("vmlinuz-")

    @property
    def libraries(self) -> Path:
        """The folder of the tree's shared libraries."""
        return self.root / "usr/lib/x86_64-linux-gnu"

    @property
    def loader(self) -> Path:
        """The dynamic linker that goes with them."""
        return self.libraries / "ld-linux-x86-64.so.2"

    def program(self, path: str) -> list[str | Path]:
        """The command that runs one of the tree's programs on the host, with no chroot."""
        return [self.loader, "--library-path", self.libraries, self.root / path.lstrip("/")]


def ensure() -> Image:
    """The guest, built first if the cache lacks it."""
    folder = cached("guest", (debian.RELEASE, _PACKAGES, _BACKPORTS, _DPKG_OPTIONS), _build)
    return Image(folder / "root", folder / "disk.img")


def _build(folder: Path) -> None:
    if os.geteuid() != 0:
        raise LabError("building the guest needs root, once: run this again under `sudo -E`")
    log = folder / "build.log"
    root = folder / "root"
    debian.install_host_tools(log)
    packages = _PACKAGES + [f"{package}/{debian.BACKPORTS}" for package in _BACKPORTS]
    source = f"deb [signed-by={debian.KEYRING}] {debian.mirror()}"
    # In namespaces of its own, the build's mounts and processes end when it does.
    isolated = ["unshare", "--mount", "--pid", "--mount-proc", "--kill-child"]
    bootstrap: list[str | Path] = [
        "mmdebstrap",
        "--mode=root",
        "--variant=essential",
        "--architectures=amd64",
        f"--include={','.join(packages)}",
        *(f"--dpkgopt={option}" for option in _DPKG_OPTIONS),
        debian.RELEASE,
        root,
        f"{source} {debian.RELEASE} main",
        f"{source} {debian.BACKPORTS} main",
    ]
    # The lab brings its own initramfs, so the kernel package need not make one.
    run([*isolated, *bootstrap], log, _BOOTSTRAP_SECONDS, {"INITRD": "No"})
    disk = folder / "disk.img"
    run(["mkfs.ext4", "-q", "-O", "^has_journal", "-d", root, disk, _DISK_SIZE], log, _DISK_SECONDS)
