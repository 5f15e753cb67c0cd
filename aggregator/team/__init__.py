"""A member's side of a team: what they have chosen to share, pushing it, and asking the server."""
