"""The network, its calibration, and the bundle that holds them."""
