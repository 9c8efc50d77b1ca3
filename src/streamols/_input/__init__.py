"""Arrays, frames and files, turned into numeric columns, names and levels."""
