from django.urls import path

from poolweb.pages import submit

pool_pages = [
    path("submit/", submit.simple, name="submit"),
    path("submit/file/", submit.from_file, name="submit-file"),
]
