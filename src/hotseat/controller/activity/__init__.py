"""What the installation has been doing, as every controller knows it."""
