"""Spark frames. Each partition is worked on where it lives, and only the parts travel."""
