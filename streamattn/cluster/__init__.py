"""The service on many machines: the same Intake and Worker, with NATS JetStream in place of the state folder."""
