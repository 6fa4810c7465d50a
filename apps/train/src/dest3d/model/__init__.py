"""From settings to a network, and from a scan to boxes."""
