"""Workers hold environments and a policy, and return whole rollouts or lists of scores."""
