"""From the user's data to batches of named, typed columns. It knows nothing of models.

`opening` turns any form of data into a `source`: `memory`, `streams`, `files` or Dask's `partitions`. A
source yields the `batch`es that a `request` asks for, whose series the `adapters` read as `columns`.
"""
