"""From files and events to chunks and vectors in the store."""
