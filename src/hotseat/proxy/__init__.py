"""An HTTP/1.1 transport that knows nothing of seats."""
