"""The store protocol for rows on a network: on a team's cluster, or behind its server."""
