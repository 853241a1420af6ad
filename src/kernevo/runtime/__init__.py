"""The process and its machine: threads, memory, forks, pickles and compiled code."""
