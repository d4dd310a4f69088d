"""A pool of Ray actors as an executor. Ray is imported when one is made."""
