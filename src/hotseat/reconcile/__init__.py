"""A watch cache and a work queue that know nothing of seats."""
