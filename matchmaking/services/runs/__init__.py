"""A job on its machine: what agents are told, and what they report."""
