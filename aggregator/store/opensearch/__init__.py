"""A team's store, on an OpenSearch cluster: the only code that imports its client.

`reader` answers what a `remote` snapshot asks, within one member's grant. `writer` takes pushes,
`directory` has the members and shares, and `erasure` takes removed text out of the files.
"""
