from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate


def create_first_pool(**_: object) -> None:
    from matchmaking.services.pools import pool_ensure_first

    pool_ensure_first()


class MatchmakingConfig(AppConfig):
    name = "matchmaking"

    def ready(self) -> None:
        from matchmaking.services.cycle.kept_rows import marks_install

        connection_created.connect(marks_install)
        post_migrate.connect(create_first_pool, sender=self)
