"""One machine: SQLite and processes."""
