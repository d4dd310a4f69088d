"""The processes of one job: where each stands, and how they meet."""
