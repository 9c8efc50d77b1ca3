"""Passes over the rows. Each is a task for one chunk and a merge, run by `driver`."""
