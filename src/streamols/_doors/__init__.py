"""The calls that users make. Each takes its arguments and wires the rest together."""
