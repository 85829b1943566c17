"""CompreFace's recognition API, served by Mien's services."""
