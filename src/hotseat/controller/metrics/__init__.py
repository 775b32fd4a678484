"""Prometheus metrics. No label holds a tenant, or the name of a group or a Hibernation."""
