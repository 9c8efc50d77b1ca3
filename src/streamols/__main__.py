"""`python -m streamols`."""

import sys

from streamols._doors.cli import main

if __name__ == "__main__":
    sys.exit(main())
