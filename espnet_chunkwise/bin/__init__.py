"""ESPnet-style entry points, run with python -m."""
