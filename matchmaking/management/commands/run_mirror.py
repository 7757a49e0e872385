from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from matchmaking.services.mirror.run import mirror_run


class Command(BaseCommand):
    help = "Keep the mirror of one HTCondor pool up to date. The worker starts this."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("pool_id", type=int)

    def handle(self, *args: object, **options: Any) -> None:
        mirror_run(options["pool_id"])
