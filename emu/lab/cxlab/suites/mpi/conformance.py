"""The provider's own C tests, against the guest's libfabric but at the host's speed."""

import re
import shlex

from ... import Lab, expect, host, image

_SECONDS = 900


def run(lab: Lab) -> None:
    """They are linked to the loader and the libraries in the guest's tree, so need no chroot."""
    tree = image.ensure()
    flags = [f"--sysroot={tree.root}", f"-B{tree.libraries}", f"-L{tree.libraries}"]
    # Unlike a RUNPATH, an RPATH also serves the libraries' own needs.
    flags += ["-Wl,--disable-new-dtags", f"-Wl,-rpath,{tree.libraries}"]
    flags += [f"-Wl,--dynamic-linker,{tree.loader}"]
    compiler = lab.folder / "cc"
    compiler.write_text(f'#!/bin/sh\nexec cc {shlex.join(flags)} "$@"\n')
    compiler.chmod(0o755)

    log, runner = lab.folder / "conformance.log", host.REPOSITORY / "pmd/fabric/tests/c/run"
    host.run([runner, lab.programs / "lib/libfabric"], log, _SECONDS, {"CC": str(compiler)})
    summary = host.tail(host.read_text(log), 1)
    expect(re.match(r"libfabric 2\..* [1-9]\d* passed, 0 failed", summary), f"it said {summary!r}")
