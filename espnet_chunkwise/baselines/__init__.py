"""ESPnet's stock models, trained and decoded by the same stages as ours."""
