"""Files that hold other things: tar, zip, Parquet and stored tensors. A `Blob` is a sample's bytes in any."""
