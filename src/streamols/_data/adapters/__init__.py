"""One module a library: each turns that library's series into a column, and never imports the library."""
