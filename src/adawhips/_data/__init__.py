"""A user's table, its columns, and our encoded copy of it."""
