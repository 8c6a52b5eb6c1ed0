"""One likelihood for each kind of field: its statistics, and the sweep that uses them."""
