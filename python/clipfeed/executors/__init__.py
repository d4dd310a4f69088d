"""Work in other processes: what the loader and the offline jobs need of a user's executor."""
