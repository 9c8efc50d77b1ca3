"""Passes over the rows, one a file. `running` has what a pass is, and the one loop that runs them all."""
