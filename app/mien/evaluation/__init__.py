"""Offline accuracy evaluation: datasets, protocols, metrics and the report."""
