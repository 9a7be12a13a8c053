"""Learning from a stream of chunks in constant memory."""
