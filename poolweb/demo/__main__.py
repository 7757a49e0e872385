"""Keeps the demo pool alive until standard input closes. `poolweb up --demo` starts this."""

import logging
import sys
import threading
import time

import django

# Resting for three times as long as each step took leaves the database mostly free.
REST_RATIO = 3
PAUSE_SECONDS = 1
PAUSE_AFTER_FAULT_SECONDS = 10


def main() -> None:
    django.setup()
    from poolweb.demo.simulator import Simulator

    stop = threading.Event()

    def await_end_of_input() -> None:
        sys.stdin.read()
        stop.set()

    threading.Thread(target=await_end_of_input).start()
    simulator = Simulator()
    while not stop.is_set():
        started = time.monotonic()
        try:
            was_busy = simulator.step()
        except Exception:
            logging.getLogger(__name__).exception("A step of the demo failed; it carries on.")
            stop.wait(PAUSE_AFTER_FAULT_SECONDS)
        else:
            stop.wait(REST_RATIO * (time.monotonic() - started) if was_busy else PAUSE_SECONDS)


main()
