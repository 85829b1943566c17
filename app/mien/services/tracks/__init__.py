"""Identification from many frames: a decision for each visit of a person, instead of one for each frame."""
