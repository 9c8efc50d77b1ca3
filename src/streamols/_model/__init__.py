"""What a model is, apart from any data set.

A `spec` is what the user asked for; `specifying` makes one of a call's arguments, with the help of `formula`
and `expressions`. A `design` binds it to the columns' kinds and levels. `selection` finds a design's columns
in some data, and `encoding` hands a batch of them to the core. A `summary` is a design with its moments, and
`saving` has its format.
"""
