"""An evaluation as text and as an HTML page."""
