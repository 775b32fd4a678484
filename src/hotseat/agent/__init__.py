"""Puts a seat's code in place and tells the instance whom it serves."""
