"""Other engines as contenders. They run in the environment that `install` creates."""
