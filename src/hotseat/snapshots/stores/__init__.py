"""Where snapshots are kept: a folder or a registry, with one repository for each seat."""
