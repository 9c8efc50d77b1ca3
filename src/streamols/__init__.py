"""Linear regression for data too large to hold."""
