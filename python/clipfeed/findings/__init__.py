"""What is wrong with data that loads well: found from the index, and from a look at the pixels."""
