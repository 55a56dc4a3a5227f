"""The driver sources that Debian's header packages leave out, from its packages of source."""

import shutil
from pathlib import Path

from ... import debian, host
from ...cache import cached
from ...image import Image

# For each project, the folders that are kept.
_WANTED = {
    "linux": ["drivers/net/ethernet/mellanox/mlx5", "drivers/infiniband/hw/mlx5"],
    "rdma-core": ["providers/mlx5"],
}
_SECONDS = 600


def ensure(image: Image) -> Path:
    """A folder with one tree for each project, fetched first if the cache lacks it."""
    series = ".".join(image.kernel_release.split(".")[:2])
    recipe = (debian.RELEASE, image.kernel_release, _WANTED)
    return cached("sources", recipe, lambda folder: _fetch(folder, f"linux-source-{series}"))


def _fetch(folder: Path, linux_source: str) -> None:
    log, work = folder / "build.log", folder / "apt"
    apt = debian.private_apt(work, debian.RELEASE, log)
    host.run([*apt, "source", "--tar-only", "--download-only", "rdma-core"], log, _SECONDS)
    host.run([*apt, "download", linux_source], log, _SECONDS)
    host.run(["dpkg-deb", "--extract", next(work.glob("linux-source*.deb")), work], log, _SECONDS)
    tarballs = {
        "linux": work / f"usr/src/{linux_source}.tar.xz",
        "rdma-core": next(work.glob("rdma-core_*.orig.tar.?z")),
    }
    for project, kept in _WANTED.items():
        (folder / project).mkdir()
        tar: list[str | Path] = ["tar", "-xf", tarballs[project], "-C", folder / project]
        tar += ["--strip-components=1", "--wildcards", "--no-wildcards-match-slash"]
        host.run([*tar, *(f"*/{path}" for path in kept)], log, _SECONDS)
    shutil.rmtree(work)
