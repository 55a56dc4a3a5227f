"""Where Debian's packages come from, and the few that the host itself needs."""

import os
import shutil
import subprocess
from pathlib import Path

from .host import LabError, notice, run

RELEASE = "trixie"
PREVIOUS_RELEASE = "bookworm"
BACKPORTS = f"{RELEASE}-backports"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_HOST_TOOLS = {"mmdebstrap": "mmdebstrap", "mkfs.ext4": "e2fsprogs", "xz": "xz-utils"}
_APT_SECONDS = 300


def mirror() -> str:
    """The Debian mirror: the one that CXPMD_LAB_MIRROR names, or else the host's own."""
    if chosen := os.environ.get("CXPMD_LAB_MIRROR"):
        return chosen
    if shutil.which("apt-get"):
        # Unlike the label, the address is known even before the first `apt-get update`.
        query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
        listed = subprocess.run(query, capture_output=True, text=True, timeout=60, check=False)
        for address in listed.stdout.split():
            if address.rstrip("/").endswith("/debian"):
                return address
    raise LabError("the host's apt names no Debian mirror: set CXPMD_LAB_MIRROR to one")


def private_apt(work: Path, release: str, log: Path) -> list[str]:
    """An apt-get that downloads into `work`. The host's own lists are neither read nor changed."""
    (work / "lists/partial").mkdir(parents=True)
    listing = work / "sources.list"
    archive = f"[signed-by={KEYRING}] {mirror()} {release} main"
    listing.write_text(f"deb {archive}\ndeb-src {archive}\n")
    settings = {
        "Dir::Etc::SourceList": listing,
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": work / "lists",
        "Dir::Cache": work,
    }
    apt = ["env", f"--chdir={work}", "apt-get", *(f"-o{k}={v}" for k, v in settings.items())]
    run([*apt, "update"], log, _APT_SECONDS)
    return apt


def install_host_tools(log: Path) -> None:
    """Installs whatever the host lacks of the programs that build the guest."""
    missing = [package for tool, package in _HOST_TOOLS.items() if not shutil.which(tool)]
    if not KEYRING.exists():
        missing.append("debian-archive-keyring")
    if missing:
        notice(f"installing {', '.join(missing)}")
        quiet = {"DEBIAN_FRONTEND": "noninteractive"}
        run(["apt-get", "update"], log, _APT_SECONDS)
        install = ["apt-get", "install", "--yes", "--no-install-recommends", *missing]
        run(install, log, _APT_SECONDS, quiet)
