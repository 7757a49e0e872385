"""The server's side of `matchmaking.formats.protocol`. An agent reaches only its own runs."""

import io

from django.http import FileResponse, HttpRequest, HttpResponseBase
from ninja import Router
from ninja.security import HttpBearer

from matchmaking.formats.protocol import JoinReply, JoinRequest, Orders, Report
from matchmaking.models import Machine, Run
from matchmaking.models.files import content_path
from matchmaking.models.runs import Stream
from matchmaking.services.errors import NotFoundError
from matchmaking.services.machines.enrolment import (
    join_token_authenticate,
    machine_authenticate,
    machine_join,
    require_open,
)
from matchmaking.services.runs.launch import files_of
from matchmaking.services.runs.outputs import output_store, stream_store
from matchmaking.services.runs.reports import machine_report
from poolweb.agent_package import wheel, wheel_name
from poolweb.api.common import MachineCredential, Request, Sha256, body_chunks, body_size
from poolweb.downloads import download

router = Router(tags=["agents"], auth=MachineCredential())


class JoinToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> str:
        """The route checks it."""
        return token


@router.post("join", auth=JoinToken())
def join(request: Request[str], newcomer: JoinRequest) -> JoinReply:
    """Trades a join token for the machine's own credential."""
    credential = machine_join(join_token=request.auth, name=newcomer.name, key=newcomer.key)
    return JoinReply(credential=credential)


@router.get("package", auth=JoinToken())
def download_package(request: Request[str]) -> HttpResponseBase:
    """The agent as a wheel, for an open join token or a machine's credential."""
    if not machine_authenticate(request.auth):
        require_open(join_token_authenticate(request.auth))
    return FileResponse(io.BytesIO(wheel()), as_attachment=True, filename=wheel_name())


@router.post("report")
def report(request: Request[Machine], facts: Report) -> Orders:
    """Takes a machine's report, and answers with its orders."""
    return machine_report(machine=request.auth, report=facts)


@router.get("runs/{token}/files/{sha256}")
def download_input(request: Request[Machine], token: str, sha256: Sha256) -> HttpResponseBase:
    """One of the files that a live run needs."""
    if all(each.sha256 != sha256 for each in files_of(live_run(request.auth, token))):
        raise NotFoundError("The job has no such file.")
    return download(content_path(sha256), sha256)


@router.put("runs/{token}/files/{sha256}")
def upload_output(request: Request[Machine], token: str, sha256: Sha256) -> dict[str, int]:
    """The body is one of the run's output files."""
    run, size = live_run(request.auth, token), body_size(request)
    output_store(run=run, chunks=body_chunks(request), sha256=sha256, size=size)
    return {"size": size}


@router.put("runs/{token}/{stream}")
def upload_stream(
    request: Request[Machine], token: str, stream: Stream, offset: int = 0
) -> dict[str, int]:
    """The body is the run's standard output or error, from `offset` on."""
    run, chunks, length = live_run(request.auth, token), body_chunks(request), body_size(request)
    return {
        "size": stream_store(run=run, stream=stream, chunks=chunks, offset=offset, length=length)
    }


def live_run(machine: Machine, token: str) -> Run:
    run = (
        Run.objects.live().filter(machine=machine, token=token).first() if token.isalnum() else None
    )
    if run is None:
        raise NotFoundError("The run is over.")
    return run
