"""Engines do three things: collect a rollout, score members, and take a gradient."""
