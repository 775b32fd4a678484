"""Carries each request to its seat's instance."""
