from django.urls import URLPattern

site_pages: list[URLPattern] = []
