"""The use cases behind the HTTP routes. They validate requests, and enqueue any long-running work."""
