"""`WebVidDataset`: clips and captions from WebDataset shards."""
