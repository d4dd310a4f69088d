"""What is attached to a sample's stretch of time: one `StreamReader` for each kind."""
