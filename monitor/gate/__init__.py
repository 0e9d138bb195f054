"""What `verify` answers: whether a new deployment may go on."""
