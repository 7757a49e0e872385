"""The web server, and what every request passes on its way to a view."""
