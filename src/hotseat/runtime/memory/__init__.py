"""Keeps an instance's processes across hibernation, with CRIU; see docs/memory.md."""
