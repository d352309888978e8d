"""What an explanation holds, and its text. Renderers read these types."""
