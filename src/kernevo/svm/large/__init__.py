"""Solvers for many rows. They see a Gram matrix only as products with its blocks, which threads or a cluster share."""
