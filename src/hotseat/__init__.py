"""Hotseat gives every tenant a server of its own. `__init__.pyi` tells type checkers of the SDK."""

# Instances import this package too, from any interpreter: it must import nothing eagerly.
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    # `from hotseat import model` asks here first, and must not load the SDK.
    if name[:1].isupper() or name in ("local", "__all__"):
        import importlib

        public = importlib.import_module("hotseat.client.public")
        if hasattr(public, name):
            return getattr(public, name)
    raise AttributeError(f"module 'hotseat' has no attribute '{name}'")
