"""Stateful seats: waking them, saving them, and all that users may ask of their snapshots."""
