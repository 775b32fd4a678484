"""Moves an instance's memory images between its folder and a snapshot's layers."""
