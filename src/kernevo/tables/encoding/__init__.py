"""Typed columns to rows of numbers, and what the training rows spanned."""
