"""The one decorator for numba kernels.

Numba's own cache watches only a kernel's file, so an edit to a callee or a constant elsewhere would run stale
code. Here the cache's folder is named after every source that a kernel can reach.
"""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parent
_REACHES = {"tpa": ["tpa"], "detect": ["detect", "tpa"], "saim": ["saim"]}


@cache
def cache_folder(package: str) -> Path:
    sources = [Path(__file__), _ROOT / "limits.py"]
    sources += [path for part in _REACHES[package] for path in sorted((_ROOT / part).rglob("*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("streamattn")) / f"{package}-{digest}"


def kernel(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit`, cached. Options are numba's."""

    def compile_lazily(function: Function) -> Function:
        # Numba reads this setting when it decorates, so other users of numba never see ours.
        theirs = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(cache_folder(function.__module__.split(".")[1]))
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        finally:
            numba.config.CACHE_DIR = theirs

    return compile_lazily
