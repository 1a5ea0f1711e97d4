"""Find the maximum of one response's likelihood."""
