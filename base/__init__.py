"""What every folder may use: errors, quantities and printable text."""
