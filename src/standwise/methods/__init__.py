"""The science, as functions on arrays."""
