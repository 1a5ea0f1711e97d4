"""Questions that the data answer less well than a table suggests."""
