"""Register tiles, and the factorization that is built on them."""
