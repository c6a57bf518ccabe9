"""What leaves a gateway: the events of incidents, and metrics."""
