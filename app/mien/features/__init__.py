"""Hand-crafted descriptors."""
