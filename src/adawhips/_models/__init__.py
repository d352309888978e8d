"""The user's model: read into flat trees, and asked for its decisions."""
