"""The steps of a fit, each in a module of its name. `pipeline.py` puts them in line."""
