"""Many variants of one model, trained alike and compared in accuracy and latency."""
