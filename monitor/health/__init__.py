"""How well the monitor itself is going: its status, what it loses, and its own alert."""
