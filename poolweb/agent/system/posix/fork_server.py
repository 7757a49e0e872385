"""Forks a supervisor for each run, which costs far less than starting Python for each.

As their parent it inherits the job of a supervisor that is killed, and ends it. So it stays
until both the agent and its last supervisor have gone.
"""

import gc
import os
import select
import signal
import socket
import sys
import time
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

assert sys.platform != "win32" or not TYPE_CHECKING

from poolweb.agent.run_folder import NAME_LENGTH, RunFolder
from poolweb.agent.supervisor.supervisor import Supervisor
from poolweb.agent.system.posix import process_tree
from poolweb.agent.system.posix.signals import forget_inherited_signals, signal_pipe


class ForkServer:
    def __init__(self, runs_folder: Path, agent: socket.socket) -> None:
        self._runs_folder = runs_folder
        self._agent = agent
        self._agent_is_there = True
        # Each supervisor's news pipe, by its pid. The agent learns of its end when we close that.
        self._news: dict[int, int] = {}

    def serve(self) -> None:
        forget_inherited_signals()
        process_tree.adopt_orphans()
        signals = signal_pipe()
        gc.freeze()  # Else a collection in a supervisor would copy all the pages that it shares.
        while self._agent_is_there or self._news:
            inputs = [signals, self._agent.fileno()] if self._agent_is_there else [signals]
            ready, _, _ = select.select(inputs, [], [])
            if signals in ready:
                os.read(signals, 4096)
                self._bury_supervisors()
            else:
                self._take_request()

    def _take_request(self) -> None:
        name, pipes, _, _ = socket.recv_fds(self._agent, NAME_LENGTH, 2)
        if not name:
            self._agent_is_there = False
            return
        try:
            orders, news = pipes
            pid = os.fork()
        except (OSError, ValueError):
            # Out of processes or of file descriptors. The agent will report the run lost.
            traceback.print_exc()
            for pipe in pipes:
                os.close(pipe)
            return
        if pid == 0:
            self._supervise(RunFolder(self._runs_folder / name.decode()), orders, news)
        os.close(orders)
        self._news[pid] = news

    def _supervise(self, folder: RunFolder, orders: int, news: int) -> NoReturn:
        try:
            self._agent.close()
            for other_news in self._news.values():
                os.close(other_news)
            os.setsid()
            Supervisor(folder, orders, news).supervise()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)

    def _bury_supervisors(self) -> None:
        finished = []
        orphans_remain = False
        while True:
            for pid, wait_status in process_tree.reap():
                if pid in self._news:
                    finished.append(self._news.pop(pid))
                    orphans_remain |= wait_status != 0
            if not (orphans_remain and process_tree.signal_descendants(signal.SIGKILL, self._news)):
                break
            time.sleep(0.001)
        for news in finished:
            os.close(news)
