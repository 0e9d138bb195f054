"""From the inventory to alerts."""
