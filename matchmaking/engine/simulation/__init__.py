"""Replays a workload through the real negotiator, on a virtual clock.

docs/reference/explanations.md says what is simulated and what is left out.

workload    the jobs, when they arrive and how long they run
setup       the pool under one policy
reads       what the expressions can read, which says what may be left out
site        the slots, as jobs come and go
tenants     a job on a slot, and what the slot's rules do with it
backlog     the waiting jobs
shares      usage and priorities
cycle       one negotiation, on only what can matter to it
suiting     which free slots no waiting job would take
reserving   cores kept for big jobs
replay      the clock
comparison  two replays side by side
"""
