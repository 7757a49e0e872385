"""Reading and checking the environment, for settings.py."""
