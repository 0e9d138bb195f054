"""From evidence to the culprit, the cause and the fix."""
