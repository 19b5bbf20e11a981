"""The running service against a simulated hosted embedder, on loopback."""
