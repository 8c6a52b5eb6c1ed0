"""The model topic: its entries, their fold, its snapshots, and the checkpoint file."""
