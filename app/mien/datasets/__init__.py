"""Reading and writing users' files: image directories, CSV files and reports."""
