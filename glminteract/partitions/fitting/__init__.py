"""The maximum of a likelihood whose rows are in partitions, and its errors."""
