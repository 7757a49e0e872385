from django.core.management.base import BaseCommand

from matchmaking.services.imports.run import imports_run


class Command(BaseCommand):
    help = "Run the waiting imports and clear away deleted pools. The worker starts this."
    requires_system_checks = []

    def handle(self, *args: object, **options: object) -> None:
        imports_run()
