"""Whether the samplers help a classifier as much as their papers and imbalanced-learn do."""
