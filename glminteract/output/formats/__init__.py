"""Documents for papers: one list of blocks, and a writer for each file format."""
