"""Tags and filters. The settings load them into every template."""
