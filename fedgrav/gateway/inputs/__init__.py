"""What reaches a gateway: MQTT, followed files, gRPC and the fleet, through one bounded queue."""
