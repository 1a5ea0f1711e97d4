"""The tables that papers and protocols print."""
