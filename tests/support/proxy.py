"""Stands between agents and the server, and counts the files that they ask for."""

import re
import socket
import socketserver
import threading
from collections import Counter
from contextlib import suppress

DOWNLOAD = re.compile(rb"GET /api/agent/runs/\w+/files/(\w{64})")


class CountingProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, server_port):
        super().__init__(("127.0.0.1", 0), Relay)
        self.server_port = server_port
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.asked = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def downloads(self):
        return Counter(self.asked)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.server_port)) as server:
            threading.Thread(target=self.copy, args=(server, self.request), daemon=True).start()
            self.copy(self.request, server)

    def copy(self, source, destination):
        with suppress(OSError):
            while data := source.recv(65536):
                self.server.asked.extend(DOWNLOAD.findall(data))
                destination.sendall(data)
            destination.shutdown(socket.SHUT_WR)
