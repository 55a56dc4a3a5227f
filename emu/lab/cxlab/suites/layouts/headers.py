"""The two sets of C headers, and Debian's C compiler as the one that reads them."""

import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...host import LabError, tail
from ...image import Image

_SECONDS = 300
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")
_OF_THE_LANGUAGE = {"__builtin_offsetof", "sizeof"}
_PROBES_FILE = "probes"


@dataclass(frozen=True)
class _Recipe:
    flags: Sequence[str]
    headers: Sequence[str]
    excerpted: Sequence[Path]
    """Files that cannot be included. Only their enums and their simple macros are taken."""


class Reference:
    """One project's headers."""

    def __init__(self, name: str, recipe: _Recipe, image: Image, folder: Path) -> None:
        self.name = name
        self._file = folder / f"{name}.c"
        compiler = next(image.root.glob("usr/libexec/gcc/x86_64-linux-gnu/*/cc1"))
        self._command = image.program(str(compiler.relative_to(image.root)))
        self._command += ["-quiet", "-w", "-nostdinc", "-ftrack-macro-expansion=0", *recipe.flags]
        self._prelude = "".join(f"#include <{header}>\n" for header in recipe.headers)
        self._prelude += "".join(map(_excerpt, recipe.excerpted))
        self._values: dict[str, int | None] = {}
        for check in (["-fsyntax-only"], ["-E", "-dD"]):
            outcome = self._compile("", check)
            if outcome.returncode != 0:
                raise LabError(f"the {name} headers do not compile:\n{tail(outcome.stderr)}")
        self._identifiers = set(_IDENTIFIER.findall(outcome.stdout)) | _OF_THE_LANGUAGE

    def evaluate(self, expressions: Iterable[str]) -> None:
        """Has the compiler work out constant expressions, all at once, for `value` to give."""
        fresh = [e for e in dict.fromkeys(expressions) if e not in self._values]
        self._values |= dict.fromkeys(fresh)
        # The compiler would spend long on suggesting a spelling for each unknown name.
        probes = [e for e in fresh if self._identifiers.issuperset(_IDENTIFIER.findall(e))]
        while probes:
            lines = (f"unsigned long long probe{n} = ({e});\n" for n, e in enumerate(probes, 1))
            outcome = self._compile(f'#line 1 "{_PROBES_FILE}"\n' + "".join(lines), [])
            if outcome.returncode == 0:
                data = re.findall(r"^probe(\d+):\s+\.(quad|zero)\s+(-?\d+)$", outcome.stdout, re.M)
                for number, directive, value in data:
                    self._values[probes[int(number) - 1]] = int(value) if directive == "quad" else 0
                return
            errors = re.findall(rf"^{_PROBES_FILE}:(\d+):\d+: error", outcome.stderr, re.M)
            if not errors:
                raise LabError(f"the compiler failed on {self._file}:\n{tail(outcome.stderr)}")
            refused = set(map(int, errors))
            probes = [e for n, e in enumerate(probes, 1) if n not in refused]

    def value(self, expression: str) -> int | None:
        """The value of an evaluated expression, or None if it means nothing in these headers."""
        return self._values[expression]

    def _compile(self, body: str, flags: Sequence[str]) -> subprocess.CompletedProcess[str]:
        self._file.write_text(self._prelude + body)
        command = [*self._command, *flags, self._file, "-o", "-"]
        return subprocess.run(
            command, capture_output=True, errors="replace", text=True, timeout=_SECONDS, check=False
        )


def references(image: Image, sources: Path, folder: Path) -> list[Reference]:
    """Linux and rdma-core, in the order in which they are asked."""
    root = image.root
    compiler = next(root.glob("usr/lib/gcc/x86_64-linux-gnu/*/include"))
    system = _includes(compiler, root / "usr/include/x86_64-linux-gnu", root / "usr/include")

    generated = root / f"usr/src/linux-headers-{image.kernel_release}"
    common = generated.with_name(generated.name.removesuffix("amd64") + "common")
    core = sources / "linux/drivers/net/ethernet/mellanox/mlx5/core"
    kernel_paths = [common / "arch/x86/include", generated / "arch/x86/include/generated"]
    kernel_paths += [common / "include", generated / "include"]
    kernel_paths += [path / "uapi" for path in kernel_paths] + [
        generated / "include/generated/uapi"
    ]
    public = "driver device qp cq doorbell fs port vport eq eswitch".split()
    linux = _Recipe(
        flags=["-D__KERNEL__", "-DCC_USING_FENTRY", '-DKBUILD_MODNAME="probes"', "-O2"]
        + _includes(*kernel_paths, core, sources / "linux/drivers/infiniband/hw/mlx5"),
        headers=["linux/kconfig.h", "linux/compiler_types.h"]
        + [f"linux/mlx5/{name}.h" for name in public]
        + ["mlx5_core.h", "fs_core.h", "en.h", "en/txrx.h", "lib/events.h", "mlx5_ib.h"],
        excerpted=[
            core / name for name in ("cmd.c", "eq.c", "events.c", "health.c", "pagealloc.c")
        ],
    )

    provider = sources / "rdma-core/providers/mlx5"
    rdma_core = _Recipe(
        flags=system + _includes(provider),
        headers=["infiniband/mlx5dv.h", "mlx5_ifc.h", "wqe.h"],
        excerpted=[provider / name for name in ("mlx5.h", "cq.c")],
    )
    recipes = {"linux": linux, "rdma-core": rdma_core}
    return [Reference(name, recipe, image, folder) for name, recipe in recipes.items()]


def _includes(*folders: Path) -> list[str]:
    return [f"-I{folder}" for folder in folders]


def _excerpt(source: Path) -> str:
    enum, macro = r"^enum(?: \w+)?\s*\{[^}]*\};", r"^#define \w+[ \t][^\n\\]*$"
    return "".join(f"{part}\n" for part in re.findall(f"{enum}|{macro}", source.read_text(), re.M))
