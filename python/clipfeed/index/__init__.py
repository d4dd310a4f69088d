"""Folders, manifests, shards and latents as one Arrow table."""

from clipfeed.index.build import build_index
from clipfeed.index.index import Index

__all__ = ["Index", "build_index"]
