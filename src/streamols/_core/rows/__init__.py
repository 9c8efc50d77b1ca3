"""From the caller's columns, read in place, to blocks that stay in cache."""
