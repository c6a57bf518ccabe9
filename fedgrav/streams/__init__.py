"""What each reading of a device means, and what is expected of it. Start from `stream`."""
