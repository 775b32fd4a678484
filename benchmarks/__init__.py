"""Measures the real `hotseat up` beside its peers. docs/benchmarks.md gives the method."""
