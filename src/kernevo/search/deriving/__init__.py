"""Breeding derived columns, and the laws that they may make."""
