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
    (work / "lists/partial").mkdir(parents=True)
    listing = work / "sources.list"
    archive = f"[signed-by={debian.KEYRING}] {debian.mirror()} {debian.RELEASE} main"
    listing.write_text(f"deb {archive}\ndeb-src {archive}\n")
    # The host's own lists, caches and sources are neither read nor changed.
    settings = {
        "Dir::Etc::SourceList": listing,
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": work / "lists",
        "Dir::Cache": work,
    }
    apt = ["env", f"--chdir={work}", "apt-get", *(f"-o{k}={v}" for k, v in settings.items())]
    host.run([*apt, "update"], log, _SECONDS)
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
