"""A pool's settings: their scopes, their checks and their meaning."""
