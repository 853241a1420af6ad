"""Scores, charts and HTML, from a model, a history and held-out rows."""
