"""Read a model's response, weights and survey design."""
