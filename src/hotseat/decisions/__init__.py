"""Pure functions of state and time."""
