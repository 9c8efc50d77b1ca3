"""The rows of one group, among all the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from streamols._data.batch import KEY, Batch, Mask, Role
from streamols._data.keys import Keys, read_keys, unite
from streamols._data.reading import Reading
from streamols._data.request import Request
from streamols._data.source import Source


class OneGroup(Source):
    """Only the rows that have a key are selected. All keep their numbers.

    `keys` has that one key, as a pass read it from `columns`.
    """

    def __init__(self, data: Source, columns: Sequence[str], keys: Keys) -> None:
        self._data, self._columns, self.keys = data, columns, keys
        self.schema, self.has_end, self.paths = data.schema, data.has_end, data.paths

    @property
    def reading(self) -> Reading | None:
        return self._data.reading

    def has_only_labels(self, name: str) -> bool:
        return self._data.has_only_labels(name)

    def batches(self, request: Request) -> Iterator[Batch]:
        more = [name for name in self._columns if name not in request.columns]
        request = request._replace(columns=[*request.columns, *more], labels=request.labels.union(more))
        for batch in self._data.batches(request):
            yield batch._replace(selected=self._members(batch))

    def _members(self, batch: Batch) -> Mask:
        names = {Role(KEY.part, j): name for j, name in enumerate(self._columns)}
        keyed = batch._replace(columns={role: batch.columns[name] for role, name in names.items()})
        numbering = read_keys(keyed, list(names), True, 0)
        (wanted, found), _ = unite([self, numbering])
        return np.append(found == wanted, False)[numbering.groups()]
