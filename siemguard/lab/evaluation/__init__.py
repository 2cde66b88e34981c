"""`siemguard evaluate`: protocols that never let a later row inform an earlier fit."""
