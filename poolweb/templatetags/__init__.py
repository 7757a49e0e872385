"""Tags and filters. The settings load display, frame and records into every template."""
