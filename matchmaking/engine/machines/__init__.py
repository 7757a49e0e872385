"""How a machine becomes slots, and how those change state."""
