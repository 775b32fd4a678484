"""Runs the real `hotseat up`, on free ports and in a folder of its own."""

from harness.manifests import APPS, PROBE, function, group, hibernation, pool
from harness.server import Answer, Up
from harness.traffic import Traffic
from harness.waiting import alive, until

__all__ = [
    "APPS",
    "PROBE",
    "Answer",
    "Traffic",
    "Up",
    "alive",
    "function",
    "group",
    "hibernation",
    "pool",
    "until",
]
