"""The paths of a job that was sent to an HTCondor schedd, which replaces them with its own."""

from matchmaking.classad import UNDEFINED, ClassAd

PREFIX = "Poolweb"
# Where the output belongs on the user's machine. They travel under `PREFIX`, as mere text.
PLACES = ("Iwd", "SubmitFolder", "Out", "Err", "UserLog", "TransferOutputRemaps")


def as_submitted(job: ClassAd) -> ClassAd:
    """With the paths that its submit file gave."""
    if f"{PREFIX}Iwd" not in job:
        return job
    return ClassAd({name: job.get(PREFIX + name, UNDEFINED) for name in PLACES}, job)
