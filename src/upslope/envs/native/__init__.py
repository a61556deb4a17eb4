"""Environments written as plain functions and compiled, so that whole rollouts run in one kernel."""
