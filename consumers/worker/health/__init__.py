"""How a worker is doing: its status, its metrics, and options that look mistyped."""
