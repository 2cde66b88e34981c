"""Simulated traffic, written to files only, and the starter model that learns from it."""
