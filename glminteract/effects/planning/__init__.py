"""Planning a study: the model that it would give, and its power."""
