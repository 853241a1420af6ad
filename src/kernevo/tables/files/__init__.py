"""Files to cells: a reader for each format. Each yields chunks of rows, so that prediction needs little memory."""
