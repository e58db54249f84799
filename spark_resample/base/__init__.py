"""What all samplers share: arguments, strategies, the run and its report."""
