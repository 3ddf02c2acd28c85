"""HTTP itself: the socket, the routes, who is let in, and each request from body to reply."""
