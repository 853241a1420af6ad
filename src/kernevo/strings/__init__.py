"""Text, molecules and sequences: what a cell of each is, its features, and products of rows of those."""
