"""Short IF-THEN rules that explain single predictions of tree ensembles."""
