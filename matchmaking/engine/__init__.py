"""Every decision about a pool, as pure functions. See docs/reference/negotiation.md."""
