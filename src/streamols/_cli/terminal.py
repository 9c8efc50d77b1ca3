"""Messages, signals and exit statuses."""

import codecs
import io
import os
import re
import signal
import sys
import threading
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from streamols._data.errors import printable
from streamols._data.urls import without_credentials

BAD_INPUT, BAD_USAGE, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141

_IN_ASCII = {
    "−": "-", "–": "-", "—": "-", "·": "*", "×": "*", "±": "+/-", "√": "sqrt", "≈": "~", "≤": "<=", "≥": ">=",
    "Σ": "Sum ", "²": "^2", "³": "^3", "ŷ": "y-hat", "ȳ": "y-bar", "\u0304": "-bar", "\u0302": "-hat",
    "ᵀ": "'", "⁻": "^-", "Δ": "d",
}  # fmt: skip


class UsageError(ValueError):
    """The command itself is wrong, whatever the data."""


def guarded(command: Callable[[], None]) -> int:
    """Run `command` and return an exit status. Warnings wait until it succeeds, so a failure is one line."""
    codecs.register_error("streamols", _spell_in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="streamols")
    try:
        with _unwinding_on_signals(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default", UserWarning)
            command()
            sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _discard_unwritten()
        return PIPE_CLOSED
    except BaseException as error:  # a panic in a library is no Exception
        _say("error", _describe(error))
        _discard_unwritten()
        return BAD_USAGE if isinstance(error, UsageError) else BAD_INPUT
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        _say("warning", message)
    return 0


def _describe(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}"


def _say(kind: str, message: str) -> None:
    message = re.sub(r"(://[^:/\s]*:)\S*(?=@)|(\bpassword=)[^&;\s'\"]+", r"\1\2***", message)  # a stray URL
    message = without_credentials(message)
    message = re.sub(r"read option (\w+)", lambda m: f"option --{m[1].replace('_', '-')}", message)
    message = re.sub(r"\b(missing|unseen)='(\w+)'", r"--\1 \2", message)
    message = re.sub(
        r"(name (?:it|the predictors) in) (categorical|numeric|x)\b",
        lambda m: f"{m[1]} {'-' * min(len(m[2]), 2)}{m[2]}",
        message,
    )
    message = message.replace("declare the column categorical", "name the column in --categorical")
    if sys.stderr is not None:
        with suppress(OSError):
            print(f"streamols: {kind}: {printable(' '.join(message.splitlines()))}", file=sys.stderr)


def _discard_unwritten() -> None:
    """Or Python would try again on its way out, and complain."""
    try:
        sys.stdout and sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _spell_in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    alike = _IN_ASCII.get(character) or unicodedata.normalize("NFKC", character)
    return alike.encode("ascii", "backslashreplace").decode(), error.start + 1


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """So that `kill` and a closed terminal leave no temporary file."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    known = [getattr(signal, name) for name in names if hasattr(signal, name)]
    fatal = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]  # nohup ignores one
    for number in fatal:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
