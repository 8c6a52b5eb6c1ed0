"""A model's state, and how a batch passes through it: priors, forgetting, tuning, memory."""
