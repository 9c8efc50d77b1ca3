"""Telling a URL from a path, and showing one without its credentials."""

import os
import re

_URL = re.compile(r"[a-zA-Z][\w+.:-]+://")
# A password may hold slashes. Azure's container@account is none.
_USER = re.compile(r"(?<=\w:/)(/?)(?:[^/@]*:.*|(?<!abfs://)(?<!abfss://)[^/]+)@", re.S)
# Outside the web, a question mark may also be that of a glob.
_QUERY = re.compile(r"^(https?:[^?#]*)[?#].*|\?[\w.-]+=.*", re.I | re.S)


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def redacted(path: str) -> str:
    """Without a user, a password or a query, if it is a URL or what `pathlib` makes of one."""
    if not _looks_like_url(path):
        return path
    return _QUERY.sub(r"\1", _USER.sub(r"\1***@", path.replace(os.sep, "/")))


def without_credentials(message: str) -> str:
    """For one that may echo any word of a command."""
    return re.sub(r"[a-zA-Z][\w+.:-]+://\S+", lambda url: redacted(url[0]), message)


def require_local(path: str | os.PathLike[str], advice: str) -> None:
    if _looks_like_url(text := os.fspath(path)):
        raise ValueError(f"{redacted(text)!r} is a URL: {advice}")


def refuse_url_as_output(path: str | os.PathLike[str]) -> None:
    require_local(path, "write to a local file, and upload that")


def _looks_like_url(path: str) -> bool:
    return is_url(path.replace(os.sep, "/").replace(":/", "://", 1))
