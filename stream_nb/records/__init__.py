"""Any input as a table, and the one rule for what its values mean."""
