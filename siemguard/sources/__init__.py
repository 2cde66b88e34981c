"""Files in, flow batches out."""
