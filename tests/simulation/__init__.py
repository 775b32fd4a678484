"""The production controller, router and agent logic on virtual time. See docs/simulation.md."""
