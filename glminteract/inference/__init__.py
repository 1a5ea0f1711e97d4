"""How uncertain a function of the parameters is: errors, tests and intervals."""
