"""From the caller's columns, where they lie, to blocks that stay in cache."""
