"""A team's server. All that it knows is in the cluster, so any number can run side by side."""
