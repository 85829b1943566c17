"""Decoding, resampling and the stored crop."""
