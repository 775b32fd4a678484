"""Fission's way of calling, and its resources."""
