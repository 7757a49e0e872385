"""All that depends on the operating system. Supervisors load it: standard library only.

`posix` (Linux and macOS) and `windows` have the same modules, and the names below are what both
provide. The part that only the agent needs is in `supervision`.
"""

import sys

if sys.platform == "win32":
    from poolweb.agent.system.windows import accounts, files, host, job
else:
    from poolweb.agent.system.posix import accounts, files, host, job

CAN_PIN = host.CAN_PIN
CAN_SUSPEND = host.CAN_SUSPEND
allowed_cpus = host.allowed_cpus
allowed_memory_bytes = host.allowed_memory_bytes
clock = host.clock
describe_platform = host.describe_platform
job_variables = host.job_variables
last_console_use = host.last_console_use
load_average = host.load_average
os_release = host.os_release
set_alarm = host.set_alarm
sockets = host.sockets

acting_as = accounts.acting_as
can_switch_accounts = accounts.can_switch_accounts
find_account = accounts.find_account
home_of = accounts.home_of
own_account = accounts.own_account
owner_of = accounts.owner_of

bytes_on_disk = files.bytes_on_disk
capture_pipe = files.capture_pipe
default_scratch_parent = files.default_scratch_parent
forbids_programs = files.forbids_programs
force_removal = files.force_removal
foreign_control = files.foreign_control
give_file = files.give_file
has_fewer_inodes = files.has_fewer_inodes
is_link = files.is_link
names_in = files.names_in
open_at_once = files.open_at_once
open_without_links = files.open_without_links
read_waiting = files.read_waiting

Job = job.Job
