"""One cycle: a snapshot in, a plan out. Start at negotiate.py."""
