"""A reader for each file format. Each yields chunks of cells, so that prediction needs little memory."""
