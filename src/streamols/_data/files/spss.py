"""SPSS system files, with their weights."""

import struct
from datetime import date
from types import MappingProxyType

import polars as pl

from streamols._data.files.labelled import Labelled, pyreadstat, ticks

_EPOCH = date(1582, 10, 14)


class Spss(Labelled):
    ROW = "case"
    FORMATS = MappingProxyType(
        {
            "[AEJS]?DATE|MOYR|QYR|WKYR": ticks(pl.Date(), 1, _EPOCH),
            "DATETIME|YMDHMS": ticks(pl.Datetime("us"), 1, _EPOCH),
            "[DM]?TIME": ticks(pl.Duration("us"), 1),
        }
    )
    _parse = staticmethod(pyreadstat.read_sav)

    def _open(self) -> None:
        super()._open()
        with self.reading(), self.path.open("rb") as file:
            header = file.read(80)
        # pyreadstat does not report the weight. The header has its place, counted in slots of 8 bytes.
        (slot,) = struct.unpack_from("<i" if header[64] else ">i", header, 76)
        self.weights = self._variable_in(slot) if slot else None

    def _variable_in(self, slot: int) -> str:
        start = 1
        for name in self._stored:
            if start == slot:
                return str(name)
            # Text beyond 255 bytes is cut into segments of 252, which take 32 slots each.
            width = max(1, self._metadata.variable_storage_width[name]) if self._is_text(name) else 8
            n_full = (width - 1) // 252 if width > 255 else 0
            start += 32 * n_full + (width - 252 * n_full + 7) // 8
        raise ValueError(f"{self.title} is weighted by a variable that it lacks: save it again")
