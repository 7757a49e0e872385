"""The processes that stay beside jobs, with or without an agent. Standard library only."""
