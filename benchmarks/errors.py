"""The one way a benchmark ends without a figure."""


class CannotMeasure(Exception):
    """A figure would be missing or wrong. The message names the cause."""
