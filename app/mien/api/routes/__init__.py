"""The routes, one module for each resource. A route parses its request and calls a service."""
