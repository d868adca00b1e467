"""Unity's byte formats, in both directions. Nothing here opens a socket or starts a process."""
