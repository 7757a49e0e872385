"""Replaying a pool's workload under another policy."""
