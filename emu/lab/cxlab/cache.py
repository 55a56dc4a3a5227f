"""Folders that are slow to make, kept outside the source tree and shared by all checkouts."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from .host import notice


def _cache_folder() -> Path:
    if chosen := os.environ.get("CXPMD_LAB_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cxpmd-lab"


def cached(name: str, recipe: object, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills, made once for each `recipe` and never seen half made."""
    key = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    folder = _cache_folder() / f"{name}-{key}"
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            # Each step of the other run's build has a deadline, and its end frees the lock.
            notice(f"waiting for another run to build {folder}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            notice(f"building {folder}, once")
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                build(partial)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder
