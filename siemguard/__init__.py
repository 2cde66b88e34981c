"""Calibrated network intrusion alerts for a SIEM, from packet captures and flow logs."""

__version__ = "0.1.0"
