"""`streamattn demo`: an embedded broker, the real service, simulated sensors and a live view."""
