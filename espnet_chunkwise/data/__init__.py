"""Kaldi data folders, audio and tokens."""
