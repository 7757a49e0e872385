"""The `poolweb` command."""
