"""What ESPnet's trainer is given: examples, augmentation and safe checkpoints."""
