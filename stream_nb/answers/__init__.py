"""What is made of probabilities: decisions, explanations and evaluation."""
