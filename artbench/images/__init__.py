"""Finding image files, decoding them and caching their pixels."""
