"""`fedgrav detect`: one pass through a file or a pipe. Start from `run.run`."""
