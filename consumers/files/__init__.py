"""Learning, predicting and evaluating on files, with no broker."""
