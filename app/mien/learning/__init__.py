"""Fitting algorithms and data augmentation that the engines share. Arrays in, arrays out."""
