"""The neutral request, and the passes that fit it to a provider."""
