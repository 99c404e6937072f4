"""Words and sentences, the same for documents and queries."""
