"""Files in, files and plots out. `replay` and `publish` read through the same `sources.read_sources`."""
