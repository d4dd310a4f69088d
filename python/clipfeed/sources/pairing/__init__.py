"""The source of a stream's index: for each sample, the file that goes with it."""
