"""A Hugging Face speech encoder as a frozen front end."""
