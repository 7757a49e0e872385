"""Every decision about a pool, as pure functions. See docs/negotiation.md."""
