"""The server: users, the register, routes and the page."""
