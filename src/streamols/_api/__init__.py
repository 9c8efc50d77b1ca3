"""What users call, and what they get back. Each takes its arguments and wires the rest together."""
