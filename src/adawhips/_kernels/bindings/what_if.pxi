# The search for a small change that alters the decision.
