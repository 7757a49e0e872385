"""JSON for scripts and for agents."""
