"""Features: what a model sees. Each kind is one file and a line in `registry`."""
