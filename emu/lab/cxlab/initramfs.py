"""The initramfs, made for each boot so that a change to it needs no new guest."""

import lzma
import stat
from collections.abc import Mapping
from pathlib import Path

from .host import LAB
from .image import Image
from .kernel import Kernel

_MODULES = ["virtio_pci", "virtio_blk", "virtio_console", "crc32c_generic", "ext4"]
_MODULES += ["9pnet_virtio", "9p"]
_FOLDERS = ["bin", "dev", "modules", "root"]


def write(path: Path, image: Image, kernel: Kernel, texts: Mapping[str, str]) -> None:
    """Writes the archive, with `texts` as further files at its top."""
    files = {name: text.encode() for name, text in texts.items()}
    files["bin/busybox"] = (image.root / "usr/bin/busybox").read_bytes()
    for script in ("init", "agent"):
        files[script] = (LAB / "guest" / script).read_bytes()
    for position, module in enumerate(_modules_in_load_order(kernel.modules)):
        data = module.read_bytes()
        name = f"modules/{position:02}-{module.name.removesuffix('.xz')}"
        files[name] = lzma.decompress(data) if module.suffix == ".xz" else data

    entries = [_cpio_entry(name, stat.S_IFDIR, b"") for name in _FOLDERS]
    entries += [_cpio_entry(name, stat.S_IFREG, data) for name, data in files.items()]
    path.write_bytes(b"".join(entries) + _cpio_entry("TRAILER!!!", 0, b""))


def _modules_in_load_order(folder: Path) -> list[Path]:
    """The files of `_MODULES` and of what they need. One that is built in has no file."""
    needs = {}
    for line in (folder / "modules.dep").read_text().splitlines():
        module, *dependencies = line.replace(":", "").split()
        needs[Path(module).name.partition(".")[0]] = [*reversed(dependencies), module]
    ordered = dict.fromkeys(file for module in _MODULES for file in needs.get(module, []))
    return [folder / file for file in ordered]


def _cpio_entry(name: str, kind: int, data: bytes) -> bytes:
    """One member in the "newc" format."""
    inode, owner, links, time, device, checksum = 0, [0, 0], 1, 0, [0, 0, 0, 0], 0
    fields = [inode, kind | 0o755, *owner, links, time, len(data), *device, len(name) + 1, checksum]
    header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
    return b"".join(part + bytes(-len(part) % 4) for part in (header.encode(), data))
