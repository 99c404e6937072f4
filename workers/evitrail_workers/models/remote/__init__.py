"""Models behind HTTP APIs. Imported only when the settings name an endpoint."""
