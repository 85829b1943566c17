"""Decides which image belongs to which person, from file names and a roster. It opens no image."""
