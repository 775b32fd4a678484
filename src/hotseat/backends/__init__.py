"""Where resources are stored and instances run."""
