"""Learn sensor streams online, and report what is surprising or attended to."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamattn.client import Client
    from streamattn.detect import Detector
    from streamattn.saim import Identifier
    from streamattn.tpa import TPA

__version__ = "0.1.0"
__all__ = ["TPA", "Client", "Detector", "Identifier"]

_HOMES = {"TPA": "tpa", "Client": "client", "Detector": "detect", "Identifier": "saim"}


def __getattr__(name: str) -> object:
    # Lazy, so that a client or --help never loads numba.
    if name not in _HOMES:
        raise AttributeError(f"module 'streamattn' has no attribute {name!r}")
    return getattr(import_module(f"streamattn.{_HOMES[name]}"), name)
