"""What both sides know of the jobs that we spool."""

MARK = "PoolwebSubmission"  # an attribute by which a submit's jobs can be found again
STREAM_FILES = {"stdout": "_poolweb_stdout", "stderr": "_poolweb_stderr"}
SPOOLING = 16  # the HoldReasonCode of a job that waits for its input files
KEPT_DAYS = 10  # how long a schedd keeps a completed job whose output we have not got
# We fill in $(Cluster) before the schedd has chosen it, so this number stands for it.
SOME_CLUSTER = 918_273_645
