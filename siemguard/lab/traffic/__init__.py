"""A seeded traffic simulator. It writes flows and files, and never sends a packet."""
