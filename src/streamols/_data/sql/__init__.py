"""The rows of a query.

`source` runs it for each pass through one of the `drivers`, whose cursor gives `results`. `postgres` keeps a
transaction as it was, `psycopg_times` keeps its times exact, `addresses` opens a URL, and `text` knows the
little that is read or written of SQL.
"""
