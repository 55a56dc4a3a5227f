"""The ABI of libcxpmd as lines of text, one for each thing that a compiled program relies on."""

import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from .workspace import ROOT

HEADER = ROOT / "pmd/c/include/cxpmd.h"
# Arrays of these are passed without a size, so they cannot grow.
FIXED_SIZE = {"cxpmd_packet", "cxpmd_sge"}
# Old programs leave padding undefined, so no later field could ever go there.
COMPILER = ["gcc", "-std=c11", "-Wpadded", "-Werror"]

# Each change replaces some text of the real header.
BREAKS = {
    "a removed function": ("int cxpmd_wake(", "int cxpmd_rouse("),
    "another type of argument": ("rule_create(uint32_t priority", "rule_create(uint64_t priority"),
    "another argument": ("cxpmd_version(void", "cxpmd_version(int part"),
    "another result": ("uint32_t cxpmd_mr_rkey", "int cxpmd_mr_rkey"),
    "another callback": ("(void *context, int level,", "(int level, void *context,"),
    "a moved field": ("uint32_t buffers;", "uint32_t first; uint32_t buffers;"),
    "a renamed field": ("uint32_t cache;", "uint32_t cached;"),
    "another type of field": ("int32_t numa_node;", "float numa_node;"),
    "a stricter alignment": ("uint64_t value;", "uint64_t value; uint64_t more; __int128 later;"),
    "padding": ("uint32_t cache;", "uint32_t cache; uint8_t later;"),
    "a larger packet": ("uint32_t private_hash;", "uint32_t private_hash; uint64_t later;"),
    "a changed constant": ("CXPMD_WR_READ 5", "CXPMD_WR_READ 50"),
    "a removed constant": ("#define CXPMD_LOG_INFO 6", ""),
    "a changed inline function": ("return packet->private_hash;", "return ~packet->private_hash;"),
}
COMPATIBLE = {
    "a new function": ("int cxpmd_wake(", "int cxpmd_later(void);\nint cxpmd_wake("),
    "a new constant": ("#define CXPMD_LOG_INFO 6", "#define CXPMD_LOG_INFO 6\n#define CXPMD_NEW 1"),
    "a field at the end": ("};\n\n/* What a device is,", "char later[8];};\n/*"),
    "a renamed argument": ("rule_create(uint32_t priority", "rule_create(uint32_t rank"),
    "a constant in other digits": ("CXPMD_WR_READ 5", "CXPMD_WR_READ 0x5"),
}


def _output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def _squeeze(code: str) -> str:
    return " ".join(code.split())


def _printing(code: str) -> Iterator[str]:
    """The arguments of a `printf` for each number that only the compiler knows."""
    for name in re.findall(r"^#define (CXPMD_\w+) +\S", code, re.MULTILINE):
        yield f'"constant {name} = %#llx\\n", (unsigned long long)({name})'
    for name, body in re.findall(r"^struct (\w+) \{(.*?)\};", code, re.MULTILINE | re.DOTALL):
        yield f'"struct {name} is aligned to %zu\\n", _Alignof(struct {name})'
        if name in FIXED_SIZE:
            yield f'"struct {name} has %zu bytes\\n", sizeof(struct {name})'
        for field in map(_squeeze, body.split(";")[:-1]):
            member = re.findall(r"\w+", field.partition("[")[0])[-1]
            # It only fills what would be padding, until a new field takes its place.
            if member != "reserved":
                yield f'"struct {name} has at %zu: {field}\\n", offsetof(struct {name}, {member})'


def of_header(header: str) -> set[str]:
    """Raises `CalledProcessError` if it does not compile."""
    code = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    main = "".join(f"printf({each});\n" for each in _printing(code))
    with tempfile.TemporaryDirectory() as folder:
        source, program, prototypes = (Path(folder, name) for name in ("abi.c", "abi", "aux"))
        source.write_text(f"{code}\n#include <stdio.h>\nint main(void) {{\n{main}}}\n")
        # `-aux-info` lists each function's prototype, without the names of its arguments.
        _output(*COMPILER, "-aux-info", prototypes, source, "-o", program)
        numbers = _output(program).splitlines()
        functions = re.findall(r"\*/ extern ([^(]*\bcxpmd_\w+ \(.*);", prototypes.read_text())
    written = re.findall(r"^typedef .*?;|^static inline .*?^\}", code, re.MULTILINE | re.DOTALL)
    return {*numbers, *(f"function {each}" for each in functions), *map(_squeeze, written)}


def of_library(library: Path) -> set[str]:
    symbols = _output("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    sonames = re.findall(r"soname: \[(.*)\]", _output("readelf", "--dynamic", library))
    return {*(f"symbol {name}" for name in symbols), *(f"soname {name}" for name in sonames)}


def breaks(released: Iterable[str], header: str, library: set[str]) -> Iterator[str]:
    try:
        declared = of_header(header)
    except subprocess.CalledProcessError as error:
        yield f"cxpmd.h does not compile, or has a structure with padding:\n{error.stderr}"
        return
    for line in sorted(set(released) - declared - library):
        yield f"this is gone from the C ABI, or has changed: {line}"
    names = re.findall(r"^function .*?(\w+) \(", "\n".join(declared), re.MULTILINE)
    symbols = {line for line in library if line.startswith("symbol ")}
    for symbol in sorted(symbols ^ {f"symbol {name}" for name in names}):
        yield f"only one of cxpmd.h and libcxpmd.so has the {symbol}"


def own_faults(header: str, library: set[str]) -> Iterator[str]:
    """Proves that the check can fail, and that it lets additions pass."""
    released = of_header(header) | library

    def is_refused(old: str, new: str) -> bool:
        # The library has not been changed to match, which must not count.
        found = breaks(released, header.replace(old, new), library)
        return any(not fault.startswith("only one") for fault in found)

    for changes, must_fail in ((BREAKS, True), (COMPATIBLE, False)):
        for name, (old, new) in changes.items():
            if header.count(old) != 1:
                yield f"the C check's own test of {name} no longer applies to cxpmd.h"
            elif is_refused(old, new) != must_fail:
                yield f"the C check {'lets pass' if must_fail else 'refuses'} {name}"
    for name, changed in {
        "a lost symbol": library - {"symbol cxpmd_open"},
        "a stray symbol": library | {"symbol rust_eh_personality"},
        "another soname": {it.replace(".so.", ".so.9") for it in library},
    }.items():
        if not any(breaks(released, header, changed)):
            yield f"the C check lets pass {name}"
