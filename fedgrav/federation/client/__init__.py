"""A gateway's side: its summary for the server, and the fleet's model for its detectors."""
