"""The HTTP server that offers the endpoints on loopback."""
