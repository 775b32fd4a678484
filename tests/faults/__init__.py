"""The fault run: `./run faults`. See docs/faults.md."""
