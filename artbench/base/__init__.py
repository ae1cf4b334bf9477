"""What every part uses: errors, text, progress, files and the cache's building blocks."""
