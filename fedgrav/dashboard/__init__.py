"""The live page of a gateway or of a server."""
