"""Files and frames to numbers: readers, column types and encoding."""
