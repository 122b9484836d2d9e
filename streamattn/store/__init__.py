"""What outlives the process: a journal of events, and a snapshot of each stream."""
