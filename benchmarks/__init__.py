import os

# For every contender. On so few cores a second thread only spins, which would count against a peer.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
