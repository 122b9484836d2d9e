"""The Temporal Pooler plus Attention. docs/algorithm.md explains it."""

from streamattn.tpa.model import TPA, Run, Step

__all__ = ["TPA", "Run", "Step"]
