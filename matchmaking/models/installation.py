from django.db import models


class Installation(models.Model):
    """Its one row ties the database to a data folder, which holds the same mark."""

    folder_mark = models.CharField(max_length=100)

    def __str__(self) -> str:
        return self.folder_mark
