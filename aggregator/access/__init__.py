"""One caller's access to a memory: its snapshots, request contexts and plans."""
