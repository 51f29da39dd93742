"""The stages that asr.sh runs."""
