"""The server process: its composition root and its lifespan."""
