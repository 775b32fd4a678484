"""Runs the production decisions over a trace of calls, in virtual time."""
