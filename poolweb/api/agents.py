"""The server's side of `matchmaking.formats.protocol`. An agent reaches only its own runs."""

from django.http import FileResponse, HttpRequest
from ninja import Router
from ninja.security import HttpBearer

from matchmaking.formats.protocol import JoinReply, JoinRequest, Orders, Report
from matchmaking.models import Machine, Run
from matchmaking.models.files import content_path
from matchmaking.models.runs import Stream
from matchmaking.services.errors import NotFoundError
from matchmaking.services.launch import inputs_of
from matchmaking.services.machines import machine_join
from matchmaking.services.reports import machine_report
from matchmaking.services.uploads import stream_store
from poolweb.api.common import MachineCredential, Request, body_chunks

router = Router(tags=["agents"], auth=MachineCredential())


class JoinToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> str:
        """Joining checks it."""
        return token


@router.post("join", auth=JoinToken())
def join(request: Request[str], newcomer: JoinRequest) -> JoinReply:
    return JoinReply(credential=machine_join(join_token=request.auth, name=newcomer.name))


@router.post("report")
def report(request: Request[Machine], facts: Report) -> Orders:
    return machine_report(machine=request.auth, report=facts)


@router.get("runs/{token}/files/{sha256}")
def download_input(request: Request[Machine], token: str, sha256: str) -> FileResponse:
    if not any(each["sha256"] == sha256 for each in inputs_of(live_run(request.auth, token).job)):
        raise NotFoundError("The job has no such file.")
    return FileResponse(content_path(sha256).open("rb"), content_type="application/octet-stream")


@router.put("runs/{token}/{stream}")
def upload_output(request: Request[Machine], token: str, stream: Stream) -> dict[str, int]:
    run, length = live_run(request.auth, token), int(request.headers.get("Content-Length") or 0)
    stream_store(run=run, stream=stream, chunks=body_chunks(request), length=length)
    return {"size": length}


def live_run(machine: Machine, token: str) -> Run:
    run = (
        Run.objects.live().filter(machine=machine, token=token).first() if token.isalnum() else None
    )
    if run is None:
        raise NotFoundError("The run is over.")
    return run
