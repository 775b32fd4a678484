"""Skipper's header, assign call and Deployments. A router imports only `dialect`."""
