"""Pillow, run in child processes under memory and CPU limits.

A few bytes of header can make Pillow allocate gigabytes or loop for minutes, and several of its decoders hold the GIL
throughout. A child imports only this package, so it loads neither OpenCV nor numba.
"""
