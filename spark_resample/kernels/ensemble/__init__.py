"""The arithmetic of bagging and boosting."""
