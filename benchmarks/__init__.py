"""Times the negotiator. docs/performance.md has the method and the figures."""
