"""`python -m streamols`."""

import sys

from streamols._doors.cli import as_process

if __name__ == "__main__":
    sys.exit(as_process())
