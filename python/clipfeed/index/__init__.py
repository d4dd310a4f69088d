"""Folders, manifests, shards and latents as one Arrow table."""
