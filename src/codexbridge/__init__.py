"""codexbridge."""
