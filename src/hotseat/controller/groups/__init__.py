"""Groups: who is a member, and keeping the members as the group wants them."""
