"""Linux and macOS. An assert in each module keeps mypy out of it when it checks Windows."""
