"""The beam search that serves every joiner."""
