"""The programs that are timed. Each imports its own library alone, so that its memory is its own."""
