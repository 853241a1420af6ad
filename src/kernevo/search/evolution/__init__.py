"""The parts of the default evolution. `search/methods/auto.py` puts them together."""
