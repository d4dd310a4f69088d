"""Synthetic requests for inference benchmarks: lengths, delays, tokens and JSON lines."""
