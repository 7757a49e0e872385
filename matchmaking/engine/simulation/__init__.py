"""Replays a workload through the real negotiator, on a virtual clock.

docs/reference/explanations.md says what is simulated and what is left out.

ads         numbers and statuses, read with care
run_times   how long each job is taken to run
workload    the jobs, and when they arrive
setup       the pool under one policy
reads       what the expressions can read, which says what may be left out
slots       one slot, and its parts
site        all slots, as jobs come and go
tenants     a job on a slot, and what the slot's rules do with it
backlog     the waiting jobs
shares      usage and priorities
cycle       one negotiation, on only what can matter to it
suiting     which free slots no waiting job would take
reserving   cores kept for big jobs
replay      the clock
comparison  the form of a result
headline    a result in two sentences
figures     two replays side by side; start at `simulate`
"""
