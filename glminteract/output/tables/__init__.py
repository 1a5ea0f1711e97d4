"""Tables with their footnotes, on screen and in files."""
