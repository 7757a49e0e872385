from django.urls import path

from poolweb.pages import editor

pool_pages = [
    path("editor/words/", editor.words, name="editor-words"),
    path("editor/check/", editor.check, name="editor-check"),
]
