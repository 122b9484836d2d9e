"""Selective attention for identification: Yahya's FR-SAIM, as published and in a form for real images."""

from streamattn.saim.identifier import Fixation, Identifier, Match
from streamattn.saim.learning import Learned, learn_templates
from streamattn.saim.template import Template

__all__ = ["Fixation", "Identifier", "Learned", "Match", "Template", "learn_templates"]
