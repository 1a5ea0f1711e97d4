"""The workloads, in suites."""
