"""The HTTP layer: routes, authentication, limits, error responses and the console."""
