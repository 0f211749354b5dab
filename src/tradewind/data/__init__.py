"""Bars and tables as users have them, and the market that they become."""
