"""Files, streamed as batches of typed columns.

`paths` finds the parts. A reader (`delimited`, `columnar`, `spreadsheet`, `spss`) yields each part's cells
as stored; `layout` finds the table in those that people arrange by hand. `columns` settles one kind a column,
`cells` and `words` read text as that kind with the help of `spellings`, and `source` joins it all up.
"""
