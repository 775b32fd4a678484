"""Packing folders into archives, and unpacking them."""
