"""From the user's data to numeric columns, names and levels.

`sources` turns any form of data into `chunks`, with the help of `tables`, `columns` and `files`. A `recipe`
says which variables a model uses; `formula` and `expressions` serve recipes that are written as formulas.
A `design` lays a recipe's terms and levels out as columns, and `encoding` hands a chunk to the core
in that layout.
"""
