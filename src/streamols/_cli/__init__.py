"""The `streamols` command.

`arguments` parses it, `inputs` and `outputs` open its files, `analysis` does the work (`groups` for each
group), `running` puts these in order, and `terminal` keeps what goes wrong to one line.
"""

import gc
from collections.abc import Sequence

from streamols._cli.arguments import parse
from streamols._cli.running import run
from streamols._cli.terminal import guarded


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    return guarded(lambda: run(parse(argv)))


def as_process() -> int:
    """Searching the libraries for garbage, as they load and at exit, would slow a short run."""
    gc.set_threshold(50_000)
    status = main()
    gc.freeze()
    return status
