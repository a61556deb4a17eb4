"""`solve`: racing recipes for a policy within one budget, and comparing the winner with the user's rule."""
