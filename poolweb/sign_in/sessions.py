"""Django's sessions in the database, under a digest of their key, so a backup signs nobody in."""

from typing import Any

from django.contrib.sessions.backends import db
from django.contrib.sessions.base_session import AbstractBaseSession
from django.utils import timezone

from matchmaking.services.secrets import digest

KEY_LENGTH = 40  # of Django's column


def _stored(key: str) -> str:
    return digest(key)[:KEY_LENGTH]


class SessionStore(db.SessionStore):
    def load(self) -> dict[str, Any]:
        live = self.model.objects.filter(expire_date__gt=timezone.now())
        if row := live.filter(pk=_stored(self.session_key or "")).first():
            return self.decode(row.session_data)
        self._session_key = None
        return {}

    def exists(self, session_key: str) -> bool:
        return super().exists(_stored(session_key))

    def create(self) -> None:
        self.clear_expired()
        super().create()

    def create_model_instance(self, data: dict[str, Any]) -> AbstractBaseSession:
        row = super().create_model_instance(data)
        row.session_key = _stored(row.session_key)
        return row

    def delete(self, session_key: str | None = None) -> None:
        if key := session_key or self.session_key:
            super().delete(_stored(key))
