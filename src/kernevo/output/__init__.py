"""Writing safely: to files, to spreadsheets and to the terminal."""
