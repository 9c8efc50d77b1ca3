"""Files, streamed as batches of typed columns.

`paths` finds the parts. A reader (`delimited`, `columnar`, `spreadsheet`, `spss`) yields each part's cells
as stored; `layout` finds the table in those that people arrange by hand. `columns` settles one kind a column,
`cells` and `words` read text as that kind with the help of `spellings`, and `table` joins it all up.
"""

from streamols._data.files.options import Reading, ReadOptions
from streamols._data.files.paths import is_path
from streamols._data.files.table import FileRows, FileTable, open_files

__all__ = ["FileRows", "FileTable", "ReadOptions", "Reading", "is_path", "open_files"]
