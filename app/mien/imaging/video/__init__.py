"""Video decoding with FFmpeg. The server runs it in child processes, through `decoder.py`."""
