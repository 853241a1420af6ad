"""What a table's targets show of it: how its rows must be split, and which of its columns may be learned from."""
