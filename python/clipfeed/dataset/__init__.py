"""`Dataset`: which rows of an index train, cut to which ranges, and with which captions."""
