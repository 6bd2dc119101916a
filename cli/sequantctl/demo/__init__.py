"""A whole run with everything real but the model."""
