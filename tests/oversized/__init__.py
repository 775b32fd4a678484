"""Input far past each stated limit, given to the product in a process with little memory."""
