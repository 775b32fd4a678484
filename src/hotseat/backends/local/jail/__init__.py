"""`isolation: bubblewrap`. `jails.py` is the controller's side, `warden.py` the instance's."""
