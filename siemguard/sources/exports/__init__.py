"""Flow logs and plain tables to flows."""
