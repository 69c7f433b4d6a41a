"""Puts the parts together: the way of a request to the upstream, and of a reply back."""
