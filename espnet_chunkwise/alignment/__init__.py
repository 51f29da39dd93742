"""Word times, token times and chunk targets."""
