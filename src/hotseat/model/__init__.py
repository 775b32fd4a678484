"""Frozen value types, and reading manifests into them."""
