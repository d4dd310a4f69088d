"""`LatentCache`: what a loader gives, encoded once and stored. docs/cache.md describes the format."""
