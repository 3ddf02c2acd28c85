"""Measurements beside real peers, and long runs under faults. See docs/benchmarks.md."""
