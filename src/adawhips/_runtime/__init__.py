"""What any call needs: argument checks, threads, chunks and optional packages."""
