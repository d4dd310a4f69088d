"""Manifests and captions, in the forms in which people save them."""
