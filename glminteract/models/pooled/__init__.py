"""One model, fitted to each of several imputed copies of the data."""
