"""From the inventory to verdicts. The rule that decides is in `cusum`."""
