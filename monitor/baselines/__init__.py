"""What good was: what each service is expected to do, on each route to each outlet."""
