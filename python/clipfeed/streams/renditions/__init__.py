"""Videos that are kept at their bucket's scale, before crop and flip: the frame cache and proxies."""
