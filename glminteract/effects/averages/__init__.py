"""From a query to its points, and from those to averages with Jacobians."""
