"""The API: every module here is imported, and declares its routes with `routing.Route`."""
