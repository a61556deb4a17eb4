"""A file for each objective, under its name, in the form that a user's own takes: `loss(model, batch)`."""
