"""The reply side: one state machine, and what drives it."""
