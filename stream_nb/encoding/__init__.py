"""From a table of raw values to the arrays that the likelihoods read."""
