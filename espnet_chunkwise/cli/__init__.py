"""The chunkwise command."""
