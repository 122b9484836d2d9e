"""What the service and replay share: loading, parking and snapshotting streams, and identifying images."""
