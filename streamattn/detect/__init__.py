"""One raw reading or frame in; error cells, a score and alerts out. docs/alerts.md explains the rules."""

from streamattn.detect.detector import Detector
from streamattn.detect.verdicts import Finding, Verdict

__all__ = ["Detector", "Finding", "Verdict"]
