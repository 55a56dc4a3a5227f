"""What a suite is given."""

import fcntl
import itertools
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from . import cargo, image
from .guest import PREFIX, Guest, boot
from .host import reference_data, run
from .model import Nic
from .qemu import Machine
from .report import Report, Skip

# The choice of packages decides the dependencies' features, so all builds make the same one.
_PACKAGES = ("cxpmd-apps", "cxpmd-benches", "cxpmd-c", "cxpmd-fabric", "cxpmd-install")
_PROGRAMS = (*(f"-p{package}" for package in _PACKAGES), "--bins", "--examples")
_INSTALL_SECONDS = 120


class Lab:
    """One suite's guests, files and checks."""

    def __init__(self, name: str, report: Report, folder: Path, sockets: Path) -> None:
        self.folder = folder
        """The suite's logs and scratch files, kept until its next run."""
        self.shared = folder / "shared"
        """A folder that every guest has as /lab, and that anyone there may write."""
        self.programs = folder / "programs"
        """Our built programs, which every guest has on its PATH."""
        self._name = name
        self._report = report
        self._sockets = sockets
        self._guests = itertools.count()
        self._links = itertools.count()
        self._apps_built = False
        self.programs.mkdir()
        self.shared.mkdir()
        self.shared.chmod(0o777)

    @property
    def reference(self) -> Path:
        """The reference data, which every guest has as /reference. Without it, raises `Skip`."""
        if folder := reference_data():
            return folder
        raise Skip("no reference data: CXPMD_REFERENCE_DATA is not set")

    def check(self, name: str) -> AbstractContextManager[None]:
        """A named check. It fails if its body raises, and the suite goes on after it."""
        return self._report.check(f"{self._name}: {name}", self.folder)

    def link(self) -> Path:
        """A new path for `link=`, which cables together the NICs that are given it."""
        return self._sockets / f"link{next(self._links)}"

    def build(self, *arguments: str) -> Path:
        """Adds to `programs` what `cargo build` makes with these arguments. Gives its folder."""
        return cargo.build(arguments, self.programs, self.folder / "cargo.log", image.ensure)

    def build_programs(self) -> None:
        """Adds to `programs` those of cxpmd-apps and cxpmd-benches, unless they are there."""
        if not self._apps_built:
            self.build(*_PROGRAMS)
            self._apps_built = True

    def install_libraries(self) -> None:
        """Installs libcxpmd and the libfabric provider for the guests that boot from now on."""
        built = self.build(*_PROGRAMS, "--lib")
        self._apps_built = True
        staging = self.folder / "staging"
        installer: list[str | Path] = [self.programs / "cxpmd-install", "--from", built]
        installer += ["--prefix", PREFIX, "--destdir", staging]
        run(installer, self.folder / "install.log", _INSTALL_SECONDS)
        for part in (staging / PREFIX.lstrip("/")).iterdir():
            part.rename(self.programs / part.name)

    @contextmanager
    def guest(self, *nics: Nic, machine: Machine | None = None) -> Iterator[Guest]:
        """Builds our programs and boots a guest, which ends with the `with` block."""
        self.build_programs()
        logs = self.folder / f"guest{next(self._guests)}"
        logs.mkdir()
        machine = machine or Machine()
        with boot(image.ensure(), machine, nics, self.programs, self.shared, logs) as guest:
            yield guest


@contextmanager
def open_lab(name: str, report: Report) -> Iterator[Lab]:
    """A lab in target/lab/NAME, emptied first, or in NAME-2 and so on while that is in use."""
    parent = cargo.target_folder() / "lab"
    parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        for attempt in itertools.count(1):
            folder = parent / (name if attempt == 1 else f"{name}-{attempt}")
            lock = cleanup.enter_context((parent / f".{folder.name}.lock").open("w"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                continue
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        sockets = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cxlab-"))
        yield Lab(name, report, folder, Path(sockets))
