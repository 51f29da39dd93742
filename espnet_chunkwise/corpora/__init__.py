"""Data preparation for the corpora that have a recipe."""
