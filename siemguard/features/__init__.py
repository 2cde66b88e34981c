"""What the model sees of a flow and of the hosts behind it."""
