"""This package withdraws what a user wants forgotten, with the replies to it and its echoes."""
