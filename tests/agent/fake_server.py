"""A small server that speaks the agent protocol, and lets a test give the orders."""

import hashlib
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from matchmaking.formats.protocol import InputFile, JoinRequest, Orders, Report
from poolweb.agent_package import wheel, wheel_name

CREDENTIAL = "secret-credential"
JOIN_TOKEN = "secret-join-token"
PATIENCE = 30
MAX_REPORT_BYTES = 32 * 2**20
HANG_UP = None


class Transfer(NamedTuple):
    method: str
    token: str
    name: str  # a stream's, or a file's hash
    offset: int
    size: int


def refusal(status, sentence="No.", **headers):
    return status, json.dumps({"error": sentence}).encode(), headers


class FakeServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.changed = threading.Condition()
        self.orders = {}
        self.files = {}
        self.reports = []
        self.runs = {}
        self.streams = {}
        self.streams_at_end = {}
        self.uploads = {}
        self.uploads_at_end = {}
        self.transfers = []
        self.under_way = 0
        self.most_under_way = 0
        # By a transfer's name: an iterator of answers to give before the proper one,
        # and an event to wait for.
        self.faults = {}
        self.gates = {}
        self.joined = []
        self.lease_seconds = 600
        # Long, so that a test passes only if the agent reports of its own accord.
        self.report_seconds = 600
        self.is_down = False
        self.turned_away = 0
        self.repeats_launches = False
        self.downloads_allowed = threading.Event()
        self.downloads_allowed.set()
        self._has_news = False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Agents hang up on their long poll."""

    def offer(self, path, content, **fields):
        digest = hashlib.sha256(content).hexdigest()
        self.files[digest] = content
        return InputFile(path=path, sha256=digest, size=len(content), **fields)

    def order(self, order):
        with self.changed:
            self.orders[order.token] = order
            self.call_in()

    def want(self, token, want):
        with self.changed:
            self.order(self.orders[token].model_copy(update={"want": want}))

    def follow(self, token, *, followed=True):
        with self.changed:
            self.order(self.orders[token].model_copy(update={"followed": followed}))

    def forget(self, token):
        with self.changed:
            del self.orders[token]
            self.call_in()

    def call_in(self):
        with self.changed:
            self._has_news = True
            self.changed.notify_all()

    def wait_for(self, condition):
        with self.changed:
            found = self.changed.wait_for(condition, PATIENCE)
        assert found, f"The agent never reported it; its runs: {self.runs}"
        return found

    def reaches(self, token, state):
        self.wait_for(lambda: token in self.runs and self.runs[token].state == state)
        return self.runs[token]

    def result(self, token):
        return self.reaches(token, "ended").result

    def output(self, token, stream="stdout"):
        """What had arrived by the time that the result did."""
        self.result(token)
        return self.streams_at_end[token].get(stream, b"").decode()

    def outputs(self, token):
        """The files that the result lists, as they had arrived by then."""
        listed = self.result(token).outputs
        return {file.path: self.uploads_at_end[token][file.sha256] for file in listed}

    def gate(self, name):
        """Transfers of that name wait until the event is set."""
        return self.gates.setdefault(name, threading.Event())

    def count(self, name):
        return sum(transfer.name == name for transfer in self.transfers)

    def next_report(self):
        seen = len(self.reports)
        self.call_in()
        self.wait_for(lambda: len(self.reports) > seen)
        return self.reports[-1]

    def take_report(self, report):
        with self.changed:
            self.reports.append(report)
            for run in report.runs:
                self.runs[run.token] = run
                if run.result:
                    self.streams_at_end.setdefault(run.token, {**self.streams.get(run.token, {})})
                    self.uploads_at_end.setdefault(run.token, {**self.uploads.get(run.token, {})})
            self._has_news = False
            self.changed.notify_all()
            return Orders(
                runs=[self._as_sent(order) for order in self.orders.values()],
                lease_seconds=self.lease_seconds,
                report_seconds=self.report_seconds,
            )

    def _as_sent(self, order):
        if order.token in self.runs and not self.repeats_launches:
            return order.model_copy(update={"launch": None})
        return order

    def transfer(self, transfer, body):
        with self._counted(transfer):
            if transfer.name in self.gates:
                self.gates[transfer.name].wait(PATIENCE)
            for fault in self.faults.get(transfer.name, ()):
                return fault
            if transfer.method == "GET" and transfer.name in self.files:
                self.downloads_allowed.wait(PATIENCE)
                return 200, self.files[transfer.name]
            if transfer.method == "GET" or transfer.token not in self.orders:
                return refusal(404, "There is no such thing.")
            take = self._take_piece if transfer.name.startswith("std") else self._take_file
            return take(transfer, body)

    @contextmanager
    def _counted(self, transfer):
        with self.changed:
            self.transfers.append(transfer)
            self.under_way += 1
            self.most_under_way = max(self.most_under_way, self.under_way)
            self.changed.notify_all()
        yield
        with self.changed:
            self.under_way -= 1
            self.changed.notify_all()

    def _take_piece(self, transfer, body):
        streams = self.streams.setdefault(transfer.token, {})
        earlier = streams.get(transfer.name, b"")
        if transfer.offset > len(earlier):
            return refusal(400, "That would leave a gap.")
        streams[transfer.name] = earlier[: transfer.offset] + body
        return 200, json.dumps({"size": transfer.offset + len(body)}).encode()

    def _take_file(self, transfer, body):
        if hashlib.sha256(body).hexdigest() != transfer.name:
            return refusal(400, "The bytes do not match their hash.")
        self.uploads.setdefault(transfer.token, {})[transfer.name] = body
        return 204, b""

    def hold_poll(self):
        with self.changed:
            return self.changed.wait_for(lambda: self._has_news, PATIENCE)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, offset = self.path.removeprefix("/api/agent/").partition("?offset=")
        reply = self.route(path.split("/"), int(offset or 0), body)
        if reply is HANG_UP:
            self.close_connection = True
            return
        status, answer, headers = (*reply, {})[:3]
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    def route(self, path, offset, body):
        server = self.server
        if server.is_down:
            with server.changed:
                server.turned_away += path == ["report"]
                server.changed.notify_all()
            return 503, b""
        secret = JOIN_TOKEN if path == ["join"] else CREDENTIAL
        if self.headers["Authorization"] != f"Bearer {secret}":
            return 401, b'{"error": "That secret is unknown."}'
        match path:
            case ["join"]:
                server.joined.append(JoinRequest.model_validate_json(body).name)
                return 200, json.dumps({"credential": CREDENTIAL}).encode()
            case ["report"] if len(body) <= MAX_REPORT_BYTES:
                orders = server.take_report(Report.model_validate_json(body))
                return 200, orders.model_dump_json().encode()
            case ["package"]:
                return 200, wheel(), {"Content-Disposition": f"attachment; filename={wheel_name()}"}
            case ["wait"]:
                return 200 if server.hold_poll() else 204, b""
            case ["runs", token, "files", name] | ["runs", token, name]:
                return server.transfer(Transfer(self.command, token, name, offset, len(body)), body)
        return 404, b'{"error": "There is no such thing."}'

    def do_GET(self):
        self.respond()

    def do_POST(self):
        self.respond()

    def do_PUT(self):
        self.respond()

    def log_message(self, *_):
        pass
