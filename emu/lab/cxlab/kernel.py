"""The kernels that a guest can boot: its own Debian's, the newest in backports, or an older."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import debian
from .cache import cached
from .host import LabError, run
from .image import Image

# It depends on the newest kernel's own package, whose name gives the release.
_META_PACKAGE = "linux-modules-amd64"
_OLD_META_PACKAGE = "linux-image-amd64"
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


def previous(image: Image) -> Kernel:
    """That of the Debian before the guest's. Later ones are built without mlx5's `tc` offload."""
    inputs = (debian.PREVIOUS_RELEASE, _OLD_META_PACKAGE)
    folder = cached("old-kernel", inputs, lambda into: _fetch_old(image, into))
    (modules,) = (folder / "lib/modules").iterdir()
    boot, release = folder / "boot", modules.name
    return Kernel(boot / f"vmlinuz-{release}", boot / f"config-{release}", modules)


def _fetch(image: Image, folder: Path) -> None:
    release = _unpack(folder, debian.BACKPORTS, _META_PACKAGE, ("base", "binary", "modules"))
    (folder / "lib").symlink_to("usr/lib")
    _index_modules(image, folder, release)


def _fetch_old(image: Image, folder: Path) -> None:
    release = _unpack(folder, debian.PREVIOUS_RELEASE, _OLD_META_PACKAGE, ("image",))
    _index_modules(image, folder, release)


def _unpack(folder: Path, suite: str, meta_package: str, parts: Sequence[str]) -> str:
    """Extracts the packages `linux-PART-RELEASE` of the kernel that a meta-package depends on."""
    log, work = folder / "build.log", folder / "apt"
    apt = debian.private_apt(work, suite, log)
    run([*apt, "download", meta_package], log, _SECONDS)
    run(["dpkg-deb", "--control", next(work.glob("*.deb")), work], log, _SECONDS)
    control = (work / "control").read_text()
    named = re.search(rf"^Depends: .*\blinux-{parts[-1]}-(\d\S+)", control, re.MULTILINE)
    if not named:
        raise LabError(f"{meta_package} in {suite} depends on no kernel")
    packages = [f"linux-{part}-{named[1]}" for part in parts]
    run([*apt, "download", *packages], log, _SECONDS)
    for package in packages:
        run(["dpkg-deb", "--extract", next(work.glob(f"{package}_*")), folder], log, _SECONDS)
    shutil.rmtree(work)
    return named[1]


def _index_modules(image: Image, folder: Path, release: str) -> None:
    depmod = image.program("/usr/sbin/depmod")
    run([*depmod, "--basedir", folder, release], folder / "build.log", _SECONDS)
