"""Joining labels to events that were answered earlier.

Events and labels are forwarded to `<group>.join`, partitioned by id. The owner of a partition
holds a window of its recent records, and does all the learning. A new owner gets the same window
by replaying the partition with the cuts that the ledger lists.
"""

from consumers.worker.late_labels.forwarding import Forwarder
from consumers.worker.late_labels.join import Join

__all__ = ["Forwarder", "Join"]
