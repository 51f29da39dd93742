"""The streaming Conformer, from the waveform on."""
