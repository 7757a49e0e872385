from django.urls import path

from poolweb.pages import submit, submit_templates

pool_pages = [
    path("submit/", submit.submit, name="submit"),
    path("submit/in-step/", submit.in_step, name="submit-in-step"),
    path("submit/review/", submit.live_review, name="submit-review"),
    path("submit/templates/", submit_templates.templates, name="submit-templates"),
    path("submit/templates/<int:template_id>/", submit_templates.change, name="submit-template"),
]
