"""Rules as text and as SQL."""
