import gc
from importlib import import_module

from django.apps import AppConfig


class PoolwebConfig(AppConfig):
    name = "poolweb"

    def ready(self) -> None:
        # Not in __init__.py, as is usual: the agent and most commands must not load Celery.
        import_module("poolweb.celery")
        # A pool's ads are kept for long, and by default would all be searched several times a read.
        gc.set_threshold(50_000, 20, 20)
