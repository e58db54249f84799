"""K-means over every row of a distributed set."""
