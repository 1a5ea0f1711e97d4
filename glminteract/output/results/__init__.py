"""The sheets of each kind of result: its columns, its title and its footnotes."""
