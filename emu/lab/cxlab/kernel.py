"""The kernels that a guest can boot: its own Debian's, or the newest in backports."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import debian
from .cache import cached
from .host import LabError, run
from .image import Image

# It depends on the newest kernel's own package, whose name gives the release.
_META_PACKAGE = "linux-modules-amd64"
_SECONDS = 300


@dataclass(frozen=True)
class Kernel:
    """A kernel's files on the host."""

    vmlinuz: Path
    config: Path
    modules: Path

    @property
    def release(self) -> str:
        """What `uname -r` prints."""
        return self.modules.name

    def has(self, option: str) -> bool:
        """Whether it was built with an option such as `IOMMUFD`."""
        return bool(re.search(rf"^CONFIG_{option}=[ym]$", self.config.read_text(), re.MULTILINE))


def stable(image: Image) -> Kernel:
    """The one that is installed in the guest."""
    boot, release = image.root / "boot", image.kernel_release
    modules = image.root / "usr/lib/modules" / release
    return Kernel(boot / f"vmlinuz-{release}", boot / f"config-{release}", modules)


def newest(image: Image) -> Kernel:
    """The newest at the time when the cache was filled."""
    folder = cached("kernel", (debian.BACKPORTS, _META_PACKAGE), lambda into: _fetch(image, into))
    (modules,) = (folder / "usr/lib/modules").iterdir()
    return Kernel(modules / "vmlinuz", modules / "config", modules)


def _fetch(image: Image, folder: Path) -> None:
    log, work = folder / "build.log", folder / "apt"
    apt = debian.private_apt(work, debian.BACKPORTS, log)
    run([*apt, "download", _META_PACKAGE], log, _SECONDS)
    run(["dpkg-deb", "--control", next(work.glob("*.deb")), work], log, _SECONDS)
    named = re.search(r"^Depends: .*\blinux-modules-(\d\S+)", (work / "control").read_text(), re.M)
    if not named:
        raise LabError(f"{_META_PACKAGE} in {debian.BACKPORTS} depends on no kernel's modules")
    release = named[1]
    packages = [f"linux-{part}-{release}" for part in ("base", "binary", "modules")]
    run([*apt, "download", *packages], log, _SECONDS)
    for package in packages:
        run(["dpkg-deb", "--extract", next(work.glob(f"{package}_*")), folder], log, _SECONDS)
    shutil.rmtree(work)
    (folder / "lib").symlink_to("usr/lib")
    run([*image.program("/usr/sbin/depmod"), "--basedir", folder, release], log, _SECONDS)
