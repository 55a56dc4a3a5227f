"""The provider's structures and constants, against the guest's libfabric, which is the newest."""

from pathlib import Path

from ... import Lab, expect, host
from ...host import REPOSITORY
from ...image import Image

_SECONDS = 900
_VERSION = "2.1"


def check(lab: Lab, guest: Image) -> None:
    # Only libfabric's headers, since the host's compiler needs its own C library's.
    include = lab.folder / "libfabric-include"
    include.mkdir()
    (include / "rdma").symlink_to(guest.root / "usr/include/rdma")

    with lab.check(f"the provider's declarations agree with libfabric {_VERSION}'s headers"):
        said = _run_test("every_declaration_agrees", include, lab.folder)
        expect(f"libfabric {_VERSION} confirms" in said, f"other headers were read:\n{said}")
    with lab.check("a deliberately wrong number is caught in each of those declarations"):
        said = _run_test("every_wrong_number", include, lab.folder)
        expect(" 1 passed" in said, f"the test did not run:\n{said}")


def _run_test(name: str, include: Path, folder: Path) -> str:
    log = folder / f"{name}.log"
    command: list[str | Path] = ["cargo", "test", "--manifest-path", REPOSITORY / "Cargo.toml"]
    command += ["-p", "cxpmd-fabric", "--test", "abi", "--", "--ignored", "--nocapture", name]
    host.run(command, log, _SECONDS, {"CXPMD_LIBFABRIC_INCLUDE": str(include)})
    return log.read_text()
