"""What lets the callers, images and manifests of Skipper and Fission work unchanged."""
