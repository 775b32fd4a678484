"""Keeps pools warm, and gives each seat its instances."""
