"""Topics and bytes to events, and outputs to bytes. Pure functions of topic, payload and rules."""

from streamattn.wire.decoder import Decoder
from streamattn.wire.payloads import Decoded

__all__ = ["Decoded", "Decoder"]
