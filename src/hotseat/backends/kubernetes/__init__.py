"""Kubernetes: custom resources and pods."""
