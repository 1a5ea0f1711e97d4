"""Read a matrix of responses as users hold it, and refuse what a linear model would misread."""
