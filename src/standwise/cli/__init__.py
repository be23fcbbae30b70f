"""The command line: options in, one call, progress out."""
