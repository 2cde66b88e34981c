"""The flow table: its schema, ids and files."""
