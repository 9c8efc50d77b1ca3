"""The little that is read or written of SQL. A query's rows come from the user's own words."""

import re

_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|(\$\w*\$).*?\1|--[^\n]*|/\*.*?\*/""", re.S)
_WRITES = r"(?:^|[;)])\s*(insert|update|delete|merge|replace\s+into|create|alter|drop|truncate)\s"


def _code(sql: str) -> str:
    """Of the same length, with comments as spaces and whatever is quoted as underscores."""
    return _QUOTED_OR_COMMENT.sub(lambda found: (" " if found[0][0] in "-/" else "_") * len(found[0]), sql)


def bare(sql: str) -> str:
    """Fit to stand in brackets: with no last semicolon, and no comment that would swallow one."""
    code = _code(sql)
    end = code.find(";", len(code.rstrip("; \t\r\n")))
    return (sql if end < 0 else sql[:end]) + "\n"


def without_rows(sql: str) -> str:
    return f"SELECT * FROM ({bare(sql)}) streamols_rows WHERE 1 = 0"


def has_order(sql: str) -> bool:
    """Whether it ends in an ORDER BY of its own. That of a window or a subquery does not order the rows."""
    outline, n_inner = _code(sql), 1
    while n_inner:
        outline, n_inner = re.subn(r"\([^()]*\)", " ", outline)
    return re.search(r"\border\s+by\b", outline, re.I) is not None


def require_reading(sql: str) -> None:
    """Catches a slip, since the statement would run again for each pass. It is no safeguard."""
    if found := re.search(_WRITES, _code(sql), re.I):
        raise ValueError(
            f"the query must only read rows, as it runs once for each pass: it has {found[1].upper()}"
        )


def whole_table(name: str, quote: str) -> str:
    """A dot parts a schema from its table."""
    return "SELECT * FROM " + ".".join(
        quote + part.replace(quote, 2 * quote) + quote for part in name.split(".")
    )
