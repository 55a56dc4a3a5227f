"""Where Debian's packages come from, and the few that the host itself needs."""

import os
import shutil
import subprocess
from pathlib import Path

from .host import LabError, notice, run

RELEASE = "trixie"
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
