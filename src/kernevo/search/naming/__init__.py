"""Naming the terms of a model: its main effects, and the pairs and triples of columns that act together."""
