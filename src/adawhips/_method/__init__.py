"""What `fit` works out, and the run of the method over rows."""
