fetch_images() { :; }
