"""The one thing that a work queue knows about failures."""


class Foreseen(Exception):
    """A failure whose message says all, so that a traceback would add nothing."""
