"""The likelihoods: each one's statistics, and the sweep that scores and learns with them."""
