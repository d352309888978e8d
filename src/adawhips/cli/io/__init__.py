"""The command's files: models and tables in, results out."""
