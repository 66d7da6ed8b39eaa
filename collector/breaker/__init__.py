"""Pick the target, act on it and check the result."""
