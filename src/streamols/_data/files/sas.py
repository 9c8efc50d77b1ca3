"""SAS data sets and transport files. Their value labels are formats, which a catalog beside them defines."""

import mmap
from collections.abc import Iterator, Mapping
from datetime import date
from io import BytesIO
from pathlib import Path
from types import MappingProxyType

import polars as pl

from streamols._data.errors import printable
from streamols._data.files.labelled import Code, Labelled, pyreadstat, ticks
from streamols._data.files.part import rows_per_batch

_EPOCH = date(1960, 1, 1)
_DATES = (
    "DATE|DAY|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|(WEEK|WORD)DAT[EX]|WEEK(DAY|[UVW])|"
    "DOWNAME|MONNAME|MONTH|QTRR?|YEAR|JUL(IAN|DAY)|([BE]|IS)8601DA|NLDATE[A-Z]*|EURDF(D[DEN]|DWN|M[NY]|W[DK]X)|"
    "MINGUO|NENGO"
)
_MOMENTS = (
    "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|([BE]|IS)8601D[NTXZ]|NLDATM[A-Z]*|EURDFDT"
)
_DURATIONS = "TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|([BE]|IS)8601(T[MXZ]|LZ)|NLTIM(E|AP)"
_CARD = 80  # bytes; a transport file is a whole number of these
_SLICE_BYTES = 1 << 25


def _format_name(format: str | None) -> str:
    return (format or "").rstrip(".0123456789").upper()


class Sas(Labelled):
    ROW = "observation"
    FORMATS = MappingProxyType(
        {
            f"(?i){_DATES}": ticks(pl.Date(), 86_400, _EPOCH),
            f"(?i){_MOMENTS}": ticks(pl.Datetime("us"), 1, _EPOCH),
            f"(?i){_DURATIONS}": ticks(pl.Duration("us"), 1),
        }
    )
    _parse = staticmethod(pyreadstat.read_sas7bdat)

    def _stated_labels(self) -> Mapping[str, Mapping[Code, str]]:
        """From the catalog of the file's own name, or else from the one in which SAS looks."""
        assert isinstance(self.path, Path)
        beside = (self.path.with_name(f"{stem}.sas7bcat") for stem in (self.path.stem, "formats"))
        if (catalog := next((path for path in beside if path.is_file()), None)) is None:
            return {}
        try:
            _, found = pyreadstat.read_sas7bcat(
                catalog, encoding=self.options.encoding, output_format="polars"
            )
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OSError, UnicodeError) as error:
            raise ValueError(
                f"cannot read the value labels of {self.title} in {printable(catalog.name)} "
                f"({printable(error)}): save it again, or move it away to use the codes"
            ) from error
        formats = {_format_name(name): labels for name, labels in found.value_labels.items()}
        shown = self._metadata.original_variable_types.items()
        return {name: formats.get(_format_name(format), {}) for name, format in shown}


class Transport(Sas):
    """It need not count its rows, so pyreadstat would take whatever follows them for more."""

    _parse = staticmethod(pyreadstat.read_xport)

    def _open(self) -> None:
        super()._open()
        with (
            self.reading(),
            self.path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole,
        ):
            self._start = whole.find(b"HEADER RECORD*******OBS") + _CARD
            count = whole[self._start - 32 : self._start - 17].strip()  # of the rows; 0 before version 8
        self._width = sum(self._metadata.variable_storage_width.values())
        if self.size % _CARD or (count.isdigit() and int(count) * self._width > self.size - self._start):
            raise ValueError(f"{self.title} is cut short or damaged: save it again")

    def _frames(self, stored: list[str]) -> Iterator[tuple[pl.DataFrame, float]]:
        """Each slice is read under the file's header, since pyreadstat reaches a row by reading all before
        it."""
        width = self._width
        n_bytes = width * max(1, min(rows_per_batch(len(stored)), _SLICE_BYTES // width))
        with self.reading(), self.path.open("rb") as file:
            # Version 8 ends its header with a count of the rows, which would not be that of a slice.
            header, rows = file.read(self._start)[:-32] + b"0" * 30 + b"  ", b""
            while more := file.read(n_bytes):
                rows += more
                if b"HEADER RECORD*******MEMB" in rows + file.peek(_CARD)[:_CARD]:
                    raise ValueError(f"{self.title} holds several data sets: save the one you mean by itself")
                if rows[len(rows) - len(rows) % width :].strip():
                    raise ValueError(f"{self.title} is cut short or damaged: save it again")
                if rows[-width:].strip() or not file.peek(1):  # blank rows at the end are taken for padding
                    yield self._read(BytesIO(header + rows), usecols=stored)[0], file.tell() / self.size
                    rows = b""
