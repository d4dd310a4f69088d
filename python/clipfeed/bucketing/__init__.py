"""Batches of equal shape from a DataLoader of mixed shapes."""

from clipfeed.bucketing.bucketeers import Bucketeer, TemporalLengthBucketeer
from clipfeed.bucketing.collate import collate_latents

__all__ = ["Bucketeer", "TemporalLengthBucketeer", "collate_latents"]
