"""From readings to processes, deployments and services."""
