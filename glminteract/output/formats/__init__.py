"""Documents for papers: one list of passages, and a writer for each file format."""
