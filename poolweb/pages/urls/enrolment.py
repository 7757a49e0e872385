from django.urls import URLPattern

pool_pages: list[URLPattern] = []
