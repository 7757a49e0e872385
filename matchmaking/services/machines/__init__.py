"""Machines and their slots, from joining to retirement."""
