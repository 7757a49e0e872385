"""The Django project, and everything that faces a person or a machine."""
