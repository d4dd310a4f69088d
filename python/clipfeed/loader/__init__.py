"""`VideoLoader`: carries out the plan, on its own threads or under torch's DataLoader."""
