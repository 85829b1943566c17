"""Presentation attack detection: passive on one frame, and active on a recording of head turns."""
