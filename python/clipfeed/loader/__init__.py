"""`VideoLoader`: carries out the plan, on its own threads or under torch's DataLoader."""

from clipfeed.loader.loader import VideoLoader

__all__ = ["VideoLoader"]
