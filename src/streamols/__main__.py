"""`python -m streamols`."""

import sys

from streamols._cli import as_process

if __name__ == "__main__":
    sys.exit(as_process())
