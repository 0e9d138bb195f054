"""From the kernel's tallies to bytes by class and outlet, and their one measure."""
