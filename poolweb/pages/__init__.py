"""The web pages, one module for each. They read models, and write only through services."""
