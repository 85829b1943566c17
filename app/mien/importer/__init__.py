"""Bulk enrollment through the client, from a directory, a ZIP archive or a CSV file."""
