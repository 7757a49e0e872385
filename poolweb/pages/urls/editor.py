from django.urls import path

from poolweb.pages import editor, playground

pool_pages = [
    path("editor/words/", editor.words, name="editor-words"),
    path("editor/check/", editor.check, name="editor-check"),
    path("playground/", playground.playground, name="playground"),
    path("playground/choices/", playground.choices, name="playground-choices"),
]
