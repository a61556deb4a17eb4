"""Measuring a policy: on request, during a run, and on film."""
