"""Room on Python's stack for a whole request.

CPython 3.11 keeps frames in blocks of 16 KB. It maps one when a call needs it, and unmaps it when
that call returns. So a loop at a block's edge makes two system calls each turn, and templates nest
deep enough to reach one: a page then takes up to twice as long.
"""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase

# A frame of 128 KB gets a block of 256 KB, and those below it share the rest.
FRAME_WORDS = 2**14

Respond = Callable[[HttpRequest], HttpResponseBase]


def stack_room(respond: Respond) -> Respond:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        return respond(request)

    middleware.__code__ = middleware.__code__.replace(co_stacksize=FRAME_WORDS)
    return middleware
