from django.urls import path

from poolweb.pages import jump

pool_pages = [path("jump/", jump.jump, name="jump")]
