"""The service on many machines: the same Intake and Worker, with JetStream for a state folder."""
