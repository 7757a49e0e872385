"""What poolweb reads and writes: submit files, config files, dumps and agent messages."""
