"""The pages for admins. `resource.py` says what a kind of thing needs in order to get them."""
