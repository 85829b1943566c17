"""Offline training of the models that ship with the package. It needs the `train` dependency group."""
