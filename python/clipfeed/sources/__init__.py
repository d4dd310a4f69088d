"""One file for each way that a dataset is laid out. `kinds.py` lists them."""
