"""A PostgreSQL server of the tests' own, on loopback, from the programs on the PATH or Debian's."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from servers import require

PASSWORD = "s3cret-word"


def _programs():
    found = [shutil.which("pg_ctl"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), reverse=True)]
    return next((Path(path).resolve().parent for path in found if path), None)


@contextmanager
def postgres_server():
    """Gives its URL."""
    programs = _programs()
    require(
        programs is not None and shutil.which("postgres", path=programs) is not None, "a PostgreSQL server"
    )
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # it refuses to run as root
    with TemporaryDirectory(prefix="streamols-postgres-") as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        run("initdb", "--no-sync", "--no-locale", "-EUTF8", "-Utester", "-Amd5", "--pwfile=password")
        with Path(folder, "data", "postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses='127.0.0.1'\nport={port}\nunix_socket_directories=''\nfsync=off\n"
            )
        run("pg_ctl", "--log=log", "--wait", "start")
        try:
            yield f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "--mode=immediate", "stop")
