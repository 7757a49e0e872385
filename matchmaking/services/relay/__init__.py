"""Passing actions on to the HTCondor pool behind a mirror.

A service checks and parses as for any pool. Its last step is marked `@relayed(...)`, which names
the function here that takes that step for a mirror.
"""
