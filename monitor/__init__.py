"""From readings to services, alerts, storage and notification."""
