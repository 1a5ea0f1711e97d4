"""What the responses say together about their noise: a prior for the variances, weights and a correlation."""
