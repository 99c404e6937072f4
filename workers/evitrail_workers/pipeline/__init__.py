"""What runs next, how parts merge, and what happens when one is late. Both runners call it."""
