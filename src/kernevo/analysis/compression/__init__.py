"""A small model that imitates a full one, and holds no training row."""
