import os

from django.core.management.base import BaseCommand

from matchmaking.services.simulations.run import simulations_run

LOWEST_PRIORITY = 19


class Command(BaseCommand):
    help = "Run the waiting simulations. The worker starts this."
    requires_system_checks = []

    def handle(self, *args: object, **options: object) -> None:
        os.nice(LOWEST_PRIORITY)
        simulations_run()
