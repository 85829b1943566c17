"""Archive format 1: writing a collection to a stream, and restoring one from it."""
