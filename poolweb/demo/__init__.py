"""The simulated pool of `poolweb up --demo`."""
