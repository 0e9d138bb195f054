"""The inventory and the alerts, as the records that the API and the terminal show."""
