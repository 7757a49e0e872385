"""The agent's side of its supervisors: starts them, sends them orders and hears their news."""

import sys

if sys.platform == "win32":
    from poolweb.agent.system.windows import supervision
else:
    from poolweb.agent.system.posix import supervision

Supervisors = supervision.Supervisors
cpu_seconds_under = supervision.cpu_seconds_under
ignore_restart_signal = supervision.ignore_restart_signal
news_of = supervision.news_of
on_restart_signal = supervision.on_restart_signal
on_stop_signal = supervision.on_stop_signal
send_order = supervision.send_order
