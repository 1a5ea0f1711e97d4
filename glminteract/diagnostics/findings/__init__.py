"""The audit's faults and advice, in words."""
