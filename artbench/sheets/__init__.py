"""Reading and writing spreadsheets, and matching their cells to file names."""
