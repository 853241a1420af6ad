"""Rows as numbers, which tables make and kernels read: their columns, their times and their splits."""
