"""Files, streamed as batches of typed columns.

`paths` finds the parts. A reader (`delimited`, `columnar`, `spreadsheet`, `spss`) yields each part's cells
as stored; `layout` finds the table in those that people arrange by hand. `columns` settles one type a column,
`cells` reads text as that type with the help of `spellings`, and `table` joins it all up.
"""

from streamols._data.files.options import ReadOptions
from streamols._data.files.part import FileBatch
from streamols._data.files.paths import is_path
from streamols._data.files.table import FileTable, open_files

__all__ = ["FileBatch", "FileTable", "ReadOptions", "is_path", "open_files"]
