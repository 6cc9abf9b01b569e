"""Benchmarks, and the harness that they share with the suites."""
