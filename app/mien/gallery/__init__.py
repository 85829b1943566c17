"""The in-memory search state of each collection: its model, index and thresholds."""
