"""The negotiation cycle: reading a pool, and committing the engine's plan. Start at cycles.py."""
