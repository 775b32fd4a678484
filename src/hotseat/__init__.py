"""Hotseat gives every tenant a server of its own."""

# Instances import this package too, from any interpreter: it must import nothing eagerly.
__version__ = "0.1.0"
